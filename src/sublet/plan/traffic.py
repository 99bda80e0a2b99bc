"""Bytes per token over PCIe and the fabric, and the speed that each allows one stream. Estimates: compute is free."""

from dataclasses import dataclass
from itertools import pairwise

from sublet.plan import cache
from sublet.plan.sizing import Sizing, Stage

# For one message through the kernel's TCP, and for a GPU whose link is unknown (PCIe 4.0 x16).
LATENCY = 50e-6
USUAL_PCIE = 31.5e9
COMPARED_MBIT = (1_000, 10_000, 25_000, 100_000, 200_000, 400_000)


@dataclass(frozen=True)
class Traffic:
    pcie_bytes: int
    pcie_seconds: float
    fabric_bytes: int
    messages: int
    prompt_tokens: int
    link_mbit: float | None  # the slowest node's, if every one is known

    def fabric_seconds(self, mbit: float) -> float:
        return self.fabric_bytes * 8 / (mbit * 1e6) + self.messages * LATENCY

    def prompt_seconds(self, mbit: float) -> float:
        """On the fabric, for a prompt of the full context."""
        return self.prompt_tokens * self.fabric_bytes * 8 / (mbit * 1e6)


def of(sizing: Sizing) -> Traffic:
    """One token passes the stages in turn, so their times add up. A stage's GPUs read at the same time."""
    model, tp = sizing.model, sizing.settings.tp
    read = [_read_per_token(sizing, stage) for stage in sizing.stages]
    slowest = [min(gpu.pcie or USUAL_PCIE for gpu in stage.gpus) for stage in sizing.stages]
    vector = model.config.hidden * model.dtype_bytes
    hops = sum(one.gpus[0].node != other.gpus[0].node for one, other in pairwise(sizing.stages))
    # Two all-reduces in each layer, each a ring of 2 (tp - 1) steps.
    steps = sum(len(stage.layers) * 4 * (tp - 1) for stage in sizing.stages if spans_nodes(stage, tp))
    links = [node.machine.link_mbit for node in sizing.nodes]
    return Traffic(
        pcie_bytes=sum(read) * tp,
        pcie_seconds=sum(size / speed for size, speed in zip(read, slowest, strict=True)),
        fabric_bytes=hops * 2 * vector + steps * vector // tp,  # A hop carries the hidden state and the residual.
        messages=hops * 2 + steps,
        prompt_tokens=cache.context(model, sizing.settings),
        link_mbit=min(filter(None, links)) if all(links) else None,
    )


def spans_nodes(stage: Stage, tp: int) -> bool:
    return len({gpu.node for gpu in stage.gpus[:tp]}) > 1


def _read_per_token(sizing: Sizing, stage: Stage) -> int:
    """A token reads only the experts that it is routed to, unless whole layers are copied ahead."""
    if not stage.relief:
        return 0
    experts, active = (sizing.model.config.size(name) for name in ("experts", "active_experts"))
    share = active / experts if experts and active and not sizing.settings.prefetch else 1
    return int(sum(parameter.size * (share if parameter.is_expert else 1) for parameter in stage.moved))
