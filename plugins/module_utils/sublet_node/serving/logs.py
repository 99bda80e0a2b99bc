"""Reads the logs of our units."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Sequence

from .. import layout, reading
from . import failures

TAIL_BYTES = 4 << 20
COLOUR = re.compile(r"\x1b\[[\d;]*m")


def since_start(path: str) -> list[str]:
    """The lines of the unit's latest start."""
    try:
        with reading.opened(path) as stream:
            stream.seek(max(0, os.fstat(stream.fileno()).st_size - TAIL_BYTES))
            tail = stream.read(TAIL_BYTES).decode(errors="replace")
    except FileNotFoundError:
        return []
    return latest_start(tail)


def latest_start(text: str) -> list[str]:
    """All of a log that has none of our marks."""
    return _lines(text.rpartition(layout.START_MARK)[2].partition(layout.STOP_MARK)[0])


def from_start(path: str) -> list[str]:
    """The first lines of the unit's latest start, however much it has logged since."""
    try:
        with reading.opened(path) as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as whole:
            start = max(0, whole.rfind(layout.START_MARK.encode()))
            return _lines(whole[start : start + 4 * TAIL_BYTES].decode(errors="replace"))
    except (FileNotFoundError, ValueError):  # An empty file cannot be mapped.
        return []


def _lines(text: str) -> list[str]:
    return [line.strip() for line in COLOUR.sub("", text).splitlines() if line.strip()]


def first_exception(lines: Sequence[str]) -> tuple[int, str] | None:
    """Its line's index, and its words. Later ones follow from it."""
    return next(failures.found_in(lines), None)


def cause(lines: Sequence[str]) -> str:
    """The first exception; failing that, the last line."""
    if found := first_exception(lines):
        return found[1]
    return lines[-1][: failures.LONGEST] if lines else "its log is empty"
