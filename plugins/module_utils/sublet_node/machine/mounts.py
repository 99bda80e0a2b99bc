"""What is mounted on this node, and what its owner has said should be."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from .. import system

TABLE = "/proc/self/mountinfo"
FSTAB = "/etc/fstab"
IN_MEMORY = ("tmpfs", "ramfs", "devtmpfs", "hugetlbfs")
_REMOTE = re.compile(r"nfs\d?|cifs|smb3|ceph|lustre|beegfs|gpfs|afs|9p|virtiofs|autofs|fuse(\..*)?")


class Mount(NamedTuple):
    point: str
    kind: str
    device: str = ""
    root: str = "/"  # the folder of the filesystem that is seen at `point`, which for a bind mount is not its top

    @property
    def is_local(self) -> bool:
        return not _REMOTE.fullmatch(self.kind)


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)


def mounted() -> list[Mount]:
    rows = (line.split(" ") for line in os.fsdecode(Path(TABLE).read_bytes()).split("\n") if line)
    return [Mount(_unescaped(row[4]), row[row.index("-", 6) + 1], row[2], _unescaped(row[3])) for row in rows]


def holding(path: str) -> Mount:
    """For a path with no link in it. Of two mounts at one point, the later is the one that is seen."""
    above = (each for each in reversed(mounted()) if Path(path).is_relative_to(each.point))
    return max(above, key=lambda each: len(each.point), default=Mount("/", "unknown"))


def is_within(path: str, folder: str) -> bool:
    """By any name: through links, or a bind mount."""
    places = []
    for real in (reals := [os.path.realpath(path), os.path.realpath(folder)]):
        mount = holding(real)
        places.append(Path(mount.device, mount.root.lstrip("/"), os.path.relpath(real, mount.point)))
    return Path(reals[0]).is_relative_to(reals[1]) or places[0].is_relative_to(places[1])


def missing(path: str) -> tuple[str, str] | None:
    """A mount point at or above this path where nothing is mounted, and the file that says that something should be."""
    mount = holding(real := os.path.realpath(path))
    # An automount that is still seen after a look inside has failed to mount its disk.
    if mount.kind == "autofs":
        return mount.point, "an automount"
    listed = _in_fstab()
    for folder in map(str, (Path(real), *Path(real).parents)):
        if folder == mount.point:
            break
        if folder in listed:
            return folder, FSTAB
        # systemctl takes a path for the name of its mount unit, which an automount unit needs too.
        if unit_file := system.unit(folder, "FragmentPath").get("FragmentPath"):
            return folder, unit_file
    return None


def _in_fstab() -> set[str]:
    lines = os.fsdecode(Path(FSTAB).read_bytes()).splitlines() if os.path.exists(FSTAB) else []
    rows = (line.split() for line in lines if not line.lstrip().startswith("#"))
    points = (_unescaped(row[1]) for row in rows if len(row) > 1 and row[1].startswith("/"))
    # Another machine's disk may hang, so one that is mounted is not asked whether it is a link.
    there = {each.point for each in mounted()}
    return {point if point in there else os.path.realpath(point) for point in map(os.path.normpath, points)}
