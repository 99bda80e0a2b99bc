"""The serve flags that bear on memory, with vLLM's defaults."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sublet.engines import serve_flags
from sublet.engines.vllm import releases
from sublet.plan.architectures import READ_FROM
from sublet_node.findings import refusal

GIB = 1 << 30


class Batch(NamedTuple):
    """The most that one step holds."""

    tokens: int
    sequences: int


@dataclass(frozen=True)
class Lesson:
    """By how much an earlier start's logged memory exceeded its plan. Stages are known by their layers."""

    run: str
    tp: int
    weights: Mapping[range, int]
    weights_share: float  # for any other stage
    measured: Mapping[range, int]  # of working memory
    working: int  # for any other stage
    cache_scale: float | None
    is_exact: bool  # Its settings differed in nothing that vLLM's measurement depends on.


@dataclass(frozen=True)
class Settings:
    tp: int = 1
    pp: int = 1
    dp: int = 1
    layer_split: tuple[int, ...] | None = None
    gpu_share: float = 0.9
    offload_gb: float | None = 0  # None for auto
    offload_names: tuple[str, ...] = ()
    prefetch: tuple[int, int, int] | None = None  # layers in a group, the last few that are offloaded, buffers
    context: int | None = None  # None for the model's own limit
    sequences: int | None = None
    batched_tokens: int | None = None
    cache_bytes: int | None = None
    dtype: str = "auto"
    cache_dtype: str = "auto"
    quantization: str | None = None
    eager: bool = False
    text_only: bool = False
    expert_parallel: bool = False
    speculative: bool = False
    overrides: Any = None
    release: str = READ_FROM  # empty if it is unknown
    share_is_given: bool = True
    dcp: int = 1
    pcp: int = 1
    block_tokens: int | None = None
    groups_layers: bool = True
    caches_states: bool = False  # for prefixes
    state_dtype: str = "auto"
    schedules_ahead: bool = True
    draft_tokens: int = 0
    drafts_with_mtp: bool = False
    has_draft_model: bool = False
    # Some defaults go by the first GPU.
    gpu_memory: int = 0
    gpu_name: str = ""
    unified: bool = False
    lesson: Lesson | None = None

    @property
    def has_large_gpus(self) -> bool:
        return self.gpu_memory >= 70 * GIB and not self.unified

    @property
    def batch(self) -> Batch:
        usual = Batch(2048, 256)
        if self.has_large_gpus and "a100" not in self.gpu_name.lower():
            is_largest = self.gpu_memory >= 160 * GIB and releases.has_largest_batch(self.release)
            usual = Batch(16384 if is_largest else 8192, 1024)
        tokens = self.batched_tokens or usual.tokens
        if self.context and not self.batched_tokens:
            tokens = min(tokens, self.context * (self.sequences or usual.sequences))
        return Batch(tokens, self.sequences or min(tokens, usual.sequences))

    @property
    def tokens_in_flight(self) -> int:
        batches = self.pp + self.schedules_ahead if releases.keeps_batches_in_flight(self.release) else 1
        return batches * self.batch.tokens

    @property
    def context_ways(self) -> int:
        """Among how many GPUs a request's tokens are divided."""
        return self.dcp * self.pcp

    @property
    def expert_ways(self) -> int:
        """Among how many GPUs one expert's columns are divided."""
        return 1 if self.expert_parallel else self.tp * self.dp

    @property
    def takes_what_is_free(self) -> bool:
        is_left_open = not (self.share_is_given or self.cache_bytes or self.unified)
        return is_left_open and releases.measures_the_cache(self.release)

    @classmethod
    def of(
        cls, flags: serve_flags.Flags, layer_split: Sequence[int] | None = None, release: str = READ_FROM
    ) -> "Settings":
        tp, pp, dp = (flags.get(name, 1) for name in serve_flags.GPU_COUNT_FLAGS)
        group, backend = _count(flags, "offload-group-size"), flags.get("offload-backend") or "auto"
        prefetch = None
        if group and backend != "uva":
            prefetch = (group, _count(flags, "offload-num-in-group") or 1, _count(flags, "offload-prefetch-step") or 1)
        names = flags.get("offload-params" if prefetch else "cpu-offload-params") or []
        drafts, prefixes = _mapping(flags, "speculative-config"), flags.get("enable-prefix-caching")
        method, share = str(drafts.get("method", "")), flags.get("gpu-memory-utilization")
        return cls(
            tp=tp,
            pp=pp,
            dp=dp,
            layer_split=tuple(layer_split) if layer_split else None,
            gpu_share=releases.usual_share(release) if share is None else float(share),
            offload_gb=None
            if serve_flags.wants_auto_offload(flags)
            else _gibibytes(flags.get(serve_flags.OFFLOAD_FLAG)),
            offload_names=tuple(map(str, names if isinstance(names, list) else [names])),
            prefetch=prefetch,
            context=_context(flags),
            sequences=_count(flags, "max-num-seqs"),
            batched_tokens=_count(flags, "max-num-batched-tokens"),
            cache_bytes=_count(flags, "kv-cache-memory-bytes"),
            dtype=str(flags.get("dtype") or "auto"),
            cache_dtype=str(flags.get("kv-cache-dtype") or "auto"),
            quantization=flags.get("quantization"),
            eager=bool(flags.get("enforce-eager")),
            text_only=bool(flags.get("language-model-only")),
            expert_parallel=bool(flags.get("enable-expert-parallel")),
            speculative=bool(drafts),
            overrides=_mapping(flags, "hf-overrides"),
            release=release,
            share_is_given=share is not None,
            dcp=_count(flags, "decode-context-parallel-size") or 1,
            pcp=_count(flags, serve_flags.CONTEXT_PARALLEL_FLAG) or 1,
            block_tokens=_count(flags, "block-size"),
            groups_layers=not flags.get("disable-hybrid-kv-cache-manager"),
            caches_states=releases.caches_hybrid_prefixes(release) if prefixes is None else bool(prefixes),
            state_dtype=str(flags.get("mamba-ssm-cache-dtype") or flags.get("mamba-cache-dtype") or "auto"),
            schedules_ahead=flags.get("async-scheduling") is not False,
            draft_tokens=_count(drafts, "num_speculative_tokens") or int(bool(drafts)),
            drafts_with_mtp=method.endswith("mtp"),
            has_draft_model=bool(drafts.get("model")) and not method.endswith(("mtp", "ngram")),
        )


def _bad(name: str, value: Any, wanted: str) -> Exception:
    return refusal("bad-trial", f"serve.{name} must be {wanted}, not {value!r}", "Correct it in the trial.")


def _count(flags: serve_flags.Flags, name: str) -> int | None:
    """To vLLM, 8k is 8000 and 8K is 8192."""
    if (value := flags.get(name)) is None:
        return None
    if not (parts := re.fullmatch(r"(\d{1,15}(?:\.\d+)?)([kmgtKMGT]?)", str(value).strip())):
        raise _bad(name, value, "a number such as 4096 or 4K")
    base = 1024 if parts[2].isupper() else 1000
    return int(float(parts[1]) * base ** " kmgt".index(parts[2].lower() or " "))


def _context(flags: serve_flags.Flags) -> int | None:
    """With auto, vLLM shortens the context until it fits, so only a short one is planned for."""
    return 2048 if str(flags.get("max-model-len")).lower() in ("auto", "-1") else _count(flags, "max-model-len")


def _gibibytes(value: Any) -> float:
    try:
        if value is not True and 0 <= (number := float(value or 0)) < math.inf:
            return number
    except (TypeError, ValueError):
        pass
    raise _bad(serve_flags.OFFLOAD_FLAG, value, "auto, or a number of GiB")


def _mapping(flags: serve_flags.Flags, name: str) -> dict[str, Any]:
    """Given whole, as JSON or not, or a key at a time after a dot."""
    value = flags.get(name)
    try:
        whole = dict((json.loads(value) if isinstance(value, str) else value or {}).items())
    except (AttributeError, ValueError) as error:
        raise _bad(name, value, "a mapping") from error
    dotted = {flag.removeprefix(f"{name}."): each for flag, each in flags.items() if flag.startswith(f"{name}.")}
    return whole | {key.replace("-", "_"): each for key, each in dotted.items()}
