"""Durations as people write them."""

from __future__ import annotations

import re
from typing import Any

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
LONGEST = 366 * 86400


def seconds(text: Any) -> int:
    """A duration such as 90m or 1h30m."""
    compact = str(text).replace(" ", "").lower()
    if not re.fullmatch(r"(\d+(\.\d+)?[dhms])+", compact):
        raise ValueError(f"{text!r} is not a duration; write one like 90m, 1h30m or 2d")
    total = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(r"([\d.]+)([dhms])", compact))
    if not 1 <= total <= LONGEST:
        raise ValueError(f"{text!r} is not between a second and a year")
    return round(total)


def text(count: float) -> str:
    minutes, seconds = divmod(round(count), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"
