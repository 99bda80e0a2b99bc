"""Whose a process is: the unit or the container that its cgroup names."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .. import layout, system

PROC = "/proc"
_CONTAINER = re.compile(r"/(docker|libpod)(?:-payload)?[-/]([0-9a-f]{64})\b")
_TRIALS = re.compile(r"sublet-(ray|server(-\d+)?)\.service")
_OUR_SLICE = re.compile(r"/(sublet_(?:proof|server(?:_\d+)?))\.slice/")  # It holds a unit's container under Docker.
_USERS_MANAGER = re.compile(r"/user@(\d+)\.service(?=/)")
# Stopping one of these would end someone's session, or every job that it has started.
_HOSTS_OTHERS = re.compile(
    r"(gdm3?|sddm|lightdm|display-manager|sshd?|crond?|atd|docker|containerd|slurmd|slurmstepd|getty@.*"
    r"|(org\.)?(gnome|kde|plasma)\b.*|app-.*|dbus.*)\.service"
)


class Owner(NamedTuple):
    kind: str  # unit, docker, podman, kubernetes, or none for a process that someone started by hand
    name: str = ""  # a unit's name, or a container's id
    user: str | None = None  # of a user unit or a rootless container

    @property
    def is_trials(self) -> bool:
        """Whether it is our Ray or a process of our server."""
        return self.kind == "unit" and not self.user and bool(_TRIALS.fullmatch(self.name))


def server_units() -> list[str]:
    """The first, and any others that have been written."""
    further = Path(layout.VOLATILE_UNITS, "system").glob(layout.SERVER_UNIT.replace(".", "-*."))
    return [layout.SERVER_UNIT, *sorted(each.name for each in further)]


def server_is_held() -> bool:
    """Its units are active, but it waits after its imports, with no GPU, port or shared memory."""
    return os.path.exists(layout.HOLD)


def server_runs() -> bool:
    return not server_is_held() and any(map(system.is_running, server_units()))


def of_cgroup(listing: str) -> Owner:
    """From the text of /proc/PID/cgroup, in either version of cgroups."""
    paths = dict(line.split(":", 2)[1:] for line in listing.splitlines() if line.count(":") >= 2)
    path = max(paths.get("name=systemd", ""), paths.get("", ""), key=len)  # The one that is not in use says "/".
    manager = _USERS_MANAGER.search(path)
    user = system.user_name(int(manager[1])) if manager else None
    if "kubepods" in path:
        return Owner("kubernetes")
    if ours := _OUR_SLICE.match(path):
        return Owner("unit", f"{ours[1].replace('_', '-')}.service")
    if container := _CONTAINER.search(path):
        return Owner("docker" if container[1] == "docker" else "podman", container[2], user)
    # A unit may make cgroups of its own, so the outermost is the one that systemd knows.
    below = path[manager.end() :] if manager else path
    unit = next((part for part in below.split("/") if part.endswith((".service", ".scope"))), "")
    return Owner("unit", unit, user) if unit.endswith(".service") else Owner("none")


def hosts_others(unit: str) -> bool:
    return bool(_HOSTS_OTHERS.fullmatch(unit))


def of_process(pid: int) -> Owner:
    with suppress(OSError):
        return of_cgroup(Path(PROC, str(pid), "cgroup").read_text(errors="replace"))
    return Owner("none")


def of_every_process() -> dict[int, Owner]:
    return {pid: of_process(pid) for pid in map(int, filter(str.isdecimal, os.listdir(PROC)))}


def private_ram(pid: int) -> int:
    """What its end would free, beside page cache. Pinned memory is listed as shared."""
    with suppress(OSError):
        rollup = Path(PROC, str(pid), "smaps_rollup").read_text()
        return sum(map(int, re.findall(r"^Pss_(?:Anon|Shmem): +(\d+) kB", rollup, re.MULTILINE))) * 1024
    return 0
