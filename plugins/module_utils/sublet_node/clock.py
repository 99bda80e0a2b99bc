"""Time that nobody can set."""

from __future__ import annotations

import time


def steady() -> float:
    """Seconds since this boot, with any suspend counted. Every process on the node reads the same value."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def booted() -> int:
    """The time of day at this boot, by the clock as it is set now. It changes only when someone sets that clock."""
    return round(time.time() - steady())
