"""The node's processes. A process id is used again, so one is known by its id and its start together."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .. import clock, files, system

_KERNEL_THREAD = 0x00200000


class Process(NamedTuple):
    pid: int
    started: float  # by the steady clock
    parent: int
    name: str
    argv: list[str]

    @property
    def program(self) -> str:
        """The same for each instance of a command line, whose secrets it does not give away."""
        return files.fingerprint(self.argv)


Table = dict[int, Process]


def read(pid: int) -> Process | None:
    """None for one that has ended, and for the kernel's own."""
    with suppress(OSError):
        name, _, rest = Path(f"/proc/{pid}/stat").read_text(errors="replace").partition("(")[2].rpartition(")")
        fields = rest.split()
        if (fields[0] in "ZX" and fields[17] in "01") or int(fields[6]) & _KERNEL_THREAD:
            return None
        argv = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").rstrip("\0").split("\0")
        return Process(pid, int(fields[19]) / os.sysconf("SC_CLK_TCK"), int(fields[1]), name, argv)
    return None


def table() -> Table:
    found = (read(int(name)) for name in os.listdir("/proc") if name.isdecimal())
    return {each.pid: each for each in found if each}


def is_alive(pid: int, started: float) -> bool:
    found = read(pid)
    return found is not None and found.started == started


def ancestors(pid: int, everyone: Table) -> set[int]:
    found: set[int] = set()
    while pid in everyone and (pid := everyone[pid].parent) not in found:
        found.add(pid)
    return found


def descendants(pids: Iterable[int], everyone: Table) -> set[int]:
    above = set(pids)
    return {pid for pid in everyone if ancestors(pid, everyone) & above}


def uptime() -> float:
    """Since process 1 started: a node that is a container has its host's clock."""
    first = read(1)
    return clock.steady() - (first.started if first else 0)


def listeners() -> dict[str, set[int]]:
    """Who listens on each TCP address. Raises OSError if that cannot be read."""
    listed = system.run(["ss", "--no-header", "--listening", "--tcp", "--numeric", "--processes"])
    if listed.returncode:
        raise OSError(system.complaint(listed))
    found: dict[str, set[int]] = {}
    for line in listed.stdout.splitlines():
        found.setdefault(line.split()[3], set()).update(map(int, re.findall(r"pid=(\d+)", line)))
    return found
