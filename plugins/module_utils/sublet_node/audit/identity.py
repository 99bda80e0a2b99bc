"""Chooses the numbers of the loan's user and group. One with no name here may still be a container's."""

from __future__ import annotations

import grp
import os
import pwd
import re
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..findings import refusal
from ..machine import mounts, owners

# A system user, so that a logout removes none of its files, but far from 999, where images start counting down.
USERS = range(779, 499, -1)
# No distribution hands these out, and systemd keeps them for nothing (its UIDS-GIDS.md).
GROUPS = range(61183, 60705, -1)

PLACES = (
    *("/dev/shm", "/tmp", "/var/tmp", "/run", "/var/lib", "/srv", "/opt", "/home", "/data"),
    *("/var/lib/docker/volumes", "/var/lib/containers/storage/volumes"),
)
# What a server left here under an earlier loan's number must not cost each later loan its compile cache.
SCRATCH = ("/tmp", "/var/tmp", "/run")
TABLES = ("/etc/subuid", "/etc/subgid")
# In each place, nearest its top first: a service owns the top of its data, and a whole disk would take hours.
FILES_PER_PLACE = 20_000


def choose(store: str) -> dict[str, int]:
    """The same numbers as last time while they are free, since the compile cache is named after the user's."""
    used = {*_of_processes(), *_of_segments(), *_of_files(store)}
    lent = list(_subordinate())

    def first_free(numbers: range, what: str) -> int:
        for number in numbers:
            if number not in used and not any(number in each for each in lent) and not _has_name(number):
                return number
        message = f"Every number from {numbers[-1]} to {numbers[0]} is in use here, and the loan's {what} needs one"
        raise refusal("serving-user", message, "Remove accounts that are no longer needed.")

    return {"uid": first_free(USERS, "user"), "gid": first_free(GROUPS, "group")}


def of_process(pid: int) -> dict[str, list[int]]:
    """Its `Uid`, `Gid` and `Groups`, each with the real one first. Empty once it has gone."""
    with suppress(OSError):
        status = Path(owners.PROC, str(pid), "status").read_text(errors="replace")
        rows = re.findall(r"^(Uid|Gid|Groups):(.*)", status, re.MULTILINE)
        return {name: list(map(int, numbers.split())) for name, numbers in rows}
    return {}


def _has_name(number: int) -> bool:
    """As either, since a new user also gets a group of its own number."""
    for look_up in (pwd.getpwuid, grp.getgrgid):
        with suppress(KeyError):
            return bool(look_up(number))
    return False


def _of_processes() -> Iterator[int]:
    for pid in filter(str.isdecimal, os.listdir(owners.PROC)):
        for numbers in of_process(int(pid)).values():
            yield from numbers


def _of_segments() -> Iterator[int]:
    for table in Path(owners.PROC, "sysvipc").glob("*"):
        heading, *rows = (line.split() for line in table.read_text().splitlines())
        yield from (int(row[heading.index(column)]) for row in rows for column in ("uid", "gid"))


def _subordinate() -> Iterator[range]:
    for table in filter(os.path.isfile, TABLES):
        for first, count in re.findall(r":(\d+):(\d+)$", Path(table).read_text(errors="replace"), re.MULTILINE):
            yield range(int(first), int(first) + int(count))


def _of_files(store: str) -> Iterator[int]:
    """A mount of another machine's disk may hang, and is not looked at."""
    passed_over = {store, os.path.realpath(store), *(m.point for m in mounts.mounted() if not m.is_local)}
    earlier = {int(each.name) for each in Path(store, "cache").glob("*") if each.name.isdecimal()}
    for place in PLACES:
        yield from (each for each in _below(place, passed_over) if not (place in SCRATCH and each in earlier))


def _below(place: str, passed_over: set[str]) -> Iterator[int]:
    waiting, seen = deque([place] if place not in passed_over else []), 0
    while waiting and seen < FILES_PER_PLACE:
        with suppress(OSError), os.scandir(waiting.popleft()) as children:
            for child in (each for each in children if each.path not in passed_over):
                if (seen := seen + 1) > FILES_PER_PLACE:
                    break
                with suppress(OSError):
                    status = child.stat(follow_symlinks=False)
                    yield from (status.st_uid, status.st_gid)
                    if stat.S_ISDIR(status.st_mode):
                        waiting.append(child.path)
