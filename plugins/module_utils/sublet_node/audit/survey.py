"""Reads the state of the node that an audit compares: for each kind of thing, each one by name."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import layout, system
from ..machine import gpus, processes, shm
from ..residents import containers
from ..residents.residents import Resident

# A thing has a `state`, which is compared, and may have the `pid` and `unit` that it belongs to.
Things = dict[str, dict[str, Any]]

# These come and go with logins, containers, ticks and transfers.
_PASSING_UNITS = re.compile(r"sublet-(lease|transfer)\.service|(user|user-runtime-dir)@.*|[0-9a-f]{64}.*")
_PASSING_MOUNTS = re.compile(
    r"/run/(user|credentials|netns|docker|containers)/.*|/var/lib/(docker|containers)/.*|.*/[0-9a-f]{64}/(merged|mounts/shm)"
)


def take(declared: Sequence[Resident]) -> dict[str, Any]:
    """A kind that cannot be read is None, and is not compared."""
    owners = sorted({each["user"] for each in declared if each.get("user")})
    readers: dict[str, Callable[[], Things]] = {
        "unit": lambda: _units(owners),
        "container": lambda: _containers(declared),
        "mount": _mounts,
        "port": _ports,
        "gpu-process": _gpu_processes,
        "user": lambda: _accounts("/etc/passwd"),
        "group": lambda: _accounts("/etc/group"),
        "shared-memory": lambda: {f"{shm.PATH}/{name}": {"state": "there"} for name in os.listdir(shm.PATH)},
    }

    def read(reader: Callable[[], Things]) -> Things | None:
        with suppress(OSError):
            return reader()
        return None

    with ThreadPoolExecutor(len(readers)) as pool:
        return {"at_ns": time.time_ns(), "things": dict(zip(readers, pool.map(read, readers.values())))}


def _named(user: str | None, name: str) -> str:
    return f"{user}/{name}" if user else name


def _units(owners: Sequence[str]) -> Things:
    found = {}
    for user in (None, *owners):
        listed = system.systemctl("list-units", "--plain", "--no-legend", "--type=service,socket,timer,path", user=user)
        if listed.returncode and not user:
            raise OSError(system.complaint(listed))
        for name, _, state, *_ in (line.split() for line in listed.stdout.splitlines()):
            if not _PASSING_UNITS.fullmatch(name) and state != "inactive":
                found[_named(user, name)] = {"state": "active" if state in system.RUNNING else state}
    return found


def _containers(declared: Sequence[Resident]) -> Things:
    asked = {(engine, None) for engine in containers.in_use()} | {
        (engine, each.get("user"))
        for each in declared
        if each.get("container") or each.get("compose")
        for engine in ([each["engine"]] if each.get("engine") else containers.installed())
    }
    found = {}
    for engine, user in asked:
        try:
            found.update({_named(user, name): {"state": "running"} for name in containers.names(engine, user)})
        except OSError:  # Another engine was only a guess, but the containers of one that is in use are unknown.
            if not user and engine in containers.in_use():
                raise
    return found


def _mounts() -> Things:
    found = {}
    for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines():
        _, target, kind, options, *_ = line.split(" ")
        if not _PASSING_MOUNTS.fullmatch(target):
            shown = [each for each in options.split(",") if each == "ro" or each.startswith("size=")]
            found[target.replace("\\040", " ")] = {"state": " ".join([kind, *shown])}
    return found


def _process(pid: int) -> dict[str, Any]:
    units = []
    with suppress(OSError):
        units = re.findall(r"[^/\n]+\.service", Path(f"/proc/{pid}/cgroup").read_text())
    return {"pid": pid, "unit": units[-1] if units else None}


def _ports() -> Things:
    found = {
        address: {"state": "listening", **(_process(min(holders)) if holders else {})}
        for address, holders in processes.listeners().items()
    }
    return {name: each for name, each in found.items() if each.get("unit") != layout.TRANSFER_UNIT}


def _gpu_processes() -> Things:
    """By name, since a resident comes back with another pid."""
    found: Things = {}
    for each in sorted(gpus.processes(), key=lambda each: each["pid"]):
        name = first = f"{each['name']} on GPU {each['gpu']}"
        while name in found:
            name = f"{first} ({sum(other.startswith(first) for other in found) + 1})"
        found[name] = {"state": "running", "size": each["mib"] and each["mib"] << 20, **_process(each["pid"])}
    return found


def _accounts(path: str) -> Things:
    rows = [line.split(":") for line in Path(path).read_text(errors="replace").splitlines()]
    return {row[0]: {"state": f"id {row[2]}", "comment": ":".join(row[4:5])} for row in rows if len(row) > 2}
