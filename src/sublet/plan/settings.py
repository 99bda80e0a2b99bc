"""The serve flags that bear on memory, with vLLM's defaults."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sublet.engines import serve_flags
from sublet_node.findings import refusal

GIB = 1 << 30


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

    @classmethod
    def of(cls, flags: serve_flags.Flags, layer_split: Sequence[int] | None = None) -> "Settings":
        tp, pp, dp = (flags.get(name, 1) for name in serve_flags.GPU_COUNT_FLAGS)
        group, backend = _count(flags, "offload-group-size"), flags.get("offload-backend") or "auto"
        prefetch = None
        if group and backend != "uva":
            prefetch = (group, _count(flags, "offload-num-in-group") or 1, _count(flags, "offload-prefetch-step") or 1)
        names = flags.get("offload-params" if prefetch else "cpu-offload-params") or []
        return cls(
            tp=tp,
            pp=pp,
            dp=dp,
            layer_split=tuple(layer_split) if layer_split else None,
            gpu_share=serve_flags.gpu_share(flags),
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
            speculative=any(name.startswith("speculative-config") and flags[name] for name in flags),
            overrides=_overrides(flags.get("hf-overrides")),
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


def _overrides(value: Any) -> dict[str, Any]:
    try:
        return dict((json.loads(value) if isinstance(value, str) else value or {}).items())
    except (AttributeError, ValueError) as error:
        raise _bad("hf-overrides", value, "a mapping") from error
