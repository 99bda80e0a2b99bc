"""The flags under `serve`: spelt one way, and checked where sublet itself reads them."""

import ipaddress
import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    JsonValue,
)

from sublet import engines
from sublet.engines import serve_flags
from sublet.trial import named

_SHARE_FLAGS = [each.share_flag for each in engines.known().values() if each.share_flag]
_COUNT_FLAGS = (*serve_flags.GPU_COUNT_FLAGS, serve_flags.CONTEXT_PARALLEL_FLAG)
_NUMERIC_FLAGS = (*_COUNT_FLAGS, "port", *_SHARE_FLAGS)
# vLLM's, as of 0.36.0, and SGLang's for the parallel sizes.
_SHORT_FLAGS = {
    **dict.fromkeys(("tp", "tp-size"), "tensor-parallel-size"),
    **dict.fromkeys(("pp", "pp-size"), "pipeline-parallel-size"),
    **dict.fromkeys(("dp", "dp-size"), "data-parallel-size"),
    "ac": "attention-config",
    "asc": "api-server-count",
    "cc": "compilation-config",
    "dc": "diffusion-config",
    "dcp": "decode-context-parallel-size",
    "dpa": "data-parallel-address",
    "dpb": "data-parallel-backend",
    "dpe": "data-parallel-external-lb",
    "dph": "data-parallel-hybrid-lb",
    "dpl": "data-parallel-size-local",
    "dpm": "data-parallel-multi-port-external-lb",
    "dpn": "data-parallel-rank",
    "dpp": "data-parallel-rpc-port",
    "dpr": "data-parallel-start-rank",
    "ep": "enable-expert-parallel",
    "n": "nnodes",
    "O": "optimization-level",
    "pcp": serve_flags.CONTEXT_PARALLEL_FLAG,
    "q": "quantization",
    "r": "node-rank",
    "sc": "speculative-config",
    # llama.cpp's
    **dict.fromkeys(("ngl", "gpu-layers"), "n-gpu-layers"),
    **dict(
        pair.split("=")
        for pair in """b=batch-size c=ctx-size cmoe=cpu-moe ctk=cache-type-k ctv=cache-type-v fa=flash-attn
        kvu=kv-unified mg=main-gpu ncmoe=n-cpu-moe np=parallel ot=override-tensor sm=split-mode t=threads
        tb=threads-batch ts=tensor-split ub=ubatch-size""".split()  # noqa: SIM905
    ),
}
# vLLM takes any unambiguous beginning of a flag, and sublet must still know these.
_ABBREVIATED = (*serve_flags.GPU_COUNT_FLAGS[:2], "gpu-memory-utilization")
_SHORTEST_ABBREVIATION = len("tensor-par")


def spelt_out(key: str, setting: Any) -> tuple[str, Any]:
    """A flag's whole name, with its value, whichever of the engine's spellings was pasted in."""
    head, dot, rest = key.lstrip("-").partition(".")
    head = head.replace("_", "-")
    if re.fullmatch(r"O\d", head) and setting is True:
        head, setting = "O", int(head[1])
    if len(head) >= _SHORTEST_ABBREVIATION:
        head = next((name for name in _ABBREVIATED if name.startswith(head)), head)
    is_sglangs = head == "ep" and type(setting) is int  # Its ep is a size.
    return (head if is_sglangs else _SHORT_FLAGS.get(head, head)) + dot + rest, setting


def _flags(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    flags: dict[str, Any] = {}
    for key, given in value.items():
        name, setting = spelt_out(str(key), given)
        if not re.fullmatch(r"[a-z][\w-]*(\.[\w.-]*\+?)?", name):
            raise ValueError(f"{key!r} is not a flag name")
        if name in flags:
            raise ValueError(f"{name} is given twice")
        if name in serve_flags.SECRET_FLAGS:
            raise ValueError(f"{name} would show in the process list; {serve_flags.SECRET_FLAGS[name]}")
        if name in _NUMERIC_FLAGS and isinstance(setting, str) and re.fullmatch(r"[0-9]+|[0-9]*\.[0-9]+", setting):
            setting = float(setting) if "." in setting else int(setting)
        if name == serve_flags.OFFLOAD_FLAG and (size := re.fullmatch(r"(?i)(\d+(\.\d+)?)( ?G(i?B)?)?", str(setting))):
            setting = float(size[1]) if size[2] else int(size[1])  # vLLM's gb are GiB.
        flags[name] = setting
    return flags


def _flags_we_rely_on(flags: dict[str, Any]) -> dict[str, Any]:
    """The engine's parser owns these flags. Only those that sublet itself reads are checked here."""
    for name, most in (*((name, 4096) for name in _COUNT_FLAGS), ("port", 65535)):
        if type(flags.get(name, 1)) is not int or not 1 <= flags.get(name, 1) <= most:
            raise ValueError(f"{name} must be a whole number from 1 to {most}, not {flags[name]!r}")
    for name in _SHARE_FLAGS:
        if type(share := flags.get(name, 1)) not in (int, float) or not 0 < share <= 1:
            raise ValueError(f"{name} must be above 0 and at most 1, not {share!r}")
    for name, kinds in (("host", (str,)), ("served-model-name", (str, int, float, list))):
        if name in flags and not (flags[name] and type(flags[name]) in kinds):
            raise ValueError(f"{name} needs a name, not {flags[name]!r}")
    for name in ("config", "uds", "ssl-certfile"):
        if name in flags:
            raise ValueError(f"{name} is not supported; give flags here, and use trial.tunnel for access")
    return flags


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


Flags = Annotated[
    dict[str, JsonValue], BeforeValidator(_flags), AfterValidator(_flags_we_rely_on), AfterValidator(named.anchored)
]
