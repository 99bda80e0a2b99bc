"""The releases in which vLLM changed its ways. Read from its source; an unknown release is the newest."""

from typing import NamedTuple

from packaging.version import Version


class Since(NamedTuple):
    minor: int

    def __call__(self, release: str) -> bool:
        return not release or Version(release).release >= (0, self.minor)


larger_share = Since(20)
counts_state_blocks = Since(20)  # It refuses more sequences than it has blocks for.
budgets_graphs = Since(21)
samples_with_flashinfer = Since(21)
keeps_ranks_on_ray = Since(21)  # Its second Ray executor became the default.
names_routed_experts = Since(24)
keeps_batches_in_flight = Since(26)  # A sliding window holds every batch that is under way.
caches_hybrid_prefixes = Since(28)
has_largest_batch = Since(28)
pipelines_most_drafters = Since(29)  # Some time after 0.28 and by 0.30.
spares_second_pinning = Since(33)  # Preparing a quantized parameter no longer replaces it.
measures_the_cache = Since(35)  # Without a share, it takes what is free and keeps a margin.


def usual_share(release: str) -> float:
    """Of a GPU, where gpu-memory-utilization is not given and vLLM does not take what is free."""
    return 0.92 if larger_share(release) else 0.9
