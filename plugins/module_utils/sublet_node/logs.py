"""Reads the logs of our units."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from . import layout

TAIL_BYTES = 4 << 20
COLOUR = re.compile(r"\x1b\[[\d;]*m")
_EXCEPTION = re.compile(r"\b[\w.]*(Error|Exception): .*|\berror: .*")
_HARMLESS = re.compile(r"\b(DEBUG|INFO|WARNING)\b")


def since_start(path: str) -> list[str]:
    """The lines of the unit's latest start."""
    try:
        with open(path, "rb") as stream:
            stream.seek(max(0, os.fstat(stream.fileno()).st_size - TAIL_BYTES))
            text = (
                stream.read().decode(errors="replace").rpartition(layout.START_MARK)[2].partition(layout.STOP_MARK)[0]
            )
    except FileNotFoundError:
        return []
    return [line.strip() for line in COLOUR.sub("", text).splitlines() if line.strip()]


def cause(lines: Sequence[str]) -> str:
    """The first exception, since later ones follow from it; failing that, the last line."""
    for line in lines:
        if (exception := _EXCEPTION.search(line)) and not _HARMLESS.search(line, 0, exception.start()):
            return exception[0][:600]
    return lines[-1][:600] if lines else "its log is empty"
