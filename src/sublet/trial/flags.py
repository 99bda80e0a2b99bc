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

_SHARE_FLAGS = [each.share_flag for each in engines.known().values()]
_NUMERIC_FLAGS = (*serve_flags.GPU_COUNT_FLAGS, "port", *_SHARE_FLAGS)
_SHORT_FLAGS = dict(zip(("tp", "pp", "tp-size", "pp-size"), 2 * serve_flags.GPU_COUNT_FLAGS[:2], strict=True))
_SHORT_FLAGS["dp-size"] = serve_flags.GPU_COUNT_FLAGS[2]


def _flags(value: Any) -> Any:
    """Spell flags one way, whichever of the engine's spellings was pasted in."""
    if not isinstance(value, dict):
        return value
    flags: dict[str, Any] = {}
    for key, setting in value.items():
        head, dot, rest = str(key).lstrip("-").partition(".")
        name = head.replace("_", "-") + dot + rest
        name = _SHORT_FLAGS.get(name, name)
        if not re.fullmatch(r"[a-z][\w.-]*", name):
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
    for name, most in (*((name, 4096) for name in serve_flags.GPU_COUNT_FLAGS), ("port", 65535)):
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


Flags = Annotated[dict[str, JsonValue], BeforeValidator(_flags), AfterValidator(_flags_we_rely_on)]
