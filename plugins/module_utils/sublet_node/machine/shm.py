"""How large /dev/shm must be for Ray's object store."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .. import layout, system
from ..findings import Finding
from . import owners

PATH = "/dev/shm"
# For NCCL's and vLLM's own segments, and for residents that grow.
MARGIN = 512 << 20


def is_in_use() -> bool:
    """By our Ray's object store, or by a server without Ray."""
    return system.is_running(layout.RAY_UNIT) or owners.server_runs()


def wanted_size(object_store: int, size: int, free: int, store_is_live: bool) -> int:
    """Growing leaves twice the margin, so that a small change in others' use does not cause another remount."""
    if (size if store_is_live else free) >= object_store + MARGIN:
        return size
    mebibytes = -(-(size - free + object_store + 2 * MARGIN) // 2**20)
    return mebibytes * 2**20


def can_grow() -> bool:
    with open("/proc/mounts", errors="replace") as mounts:
        return [line.split()[2] for line in mounts if line.split()[1] == os.path.realpath(PATH)][-1:] == ["tmpfs"]


def size_findings(object_store: int, store_is_live: bool) -> list[Finding]:
    size, free = system.space(PATH)
    if wanted_size(object_store, size, free, store_is_live) == size or can_grow():
        return []
    message = f"{PATH} has {system.amount(free)} free, and is not a tmpfs that could be grown"
    return [Finding("shm-unusable", message, "Have a tmpfs mounted there.")]


def ray_threshold(env: Mapping[str, Any]) -> float:
    """The share of the RAM above which Ray kills workers."""
    if str(env.get("RAY_memory_monitor_refresh_ms")) == "0":
        return 1.0
    return min(1.0, float(env.get("RAY_memory_usage_threshold", 0.95)))


def ram_findings(object_store: int, store_is_live: bool) -> list[Finding]:
    available = system.available_ram()
    if store_is_live or object_store + MARGIN <= available:
        return []
    message = (
        f"An object store of {system.amount(object_store)} and a margin of {system.amount(MARGIN)} "
        f"are more than the {system.amount(available)} of RAM available"
    )
    return [Finding("ram-short", message, "Lower object_store in the trial; weights do not pass through it.")]
