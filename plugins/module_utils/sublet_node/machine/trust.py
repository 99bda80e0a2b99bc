"""Whether the serving user could change what root later runs or restores from."""

from __future__ import annotations

import os
import shlex
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import layout, system
from ..findings import Finding
from ..records import Host
from . import access

# A member of any of these can become root with no password.
ROOT_IN_EFFECT = ("root", "disk", "docker", "lxd", "incus-admin", "libvirt")


def findings(host: Host) -> Iterator[Finding]:
    user, identity = host["user"], system.as_user(host["user"])
    for group in ROOT_IN_EFFECT:
        if identity["user"] and system.group_id(group) in identity["extra_groups"]:
            fix = "Set sublet_user to a new name, which sublet creates for the loan."
            yield Finding("serving-user", f"{user} is in the group {group}, and so could become root", fix)
    yield from _exposed(user, layout.LEDGER, "the ledger")
    yield from _exposed(user, sys.executable, "the Python that root runs")
    yield from _exposed(user, f"{host['store']}/environments", "the installers that root runs in the store")
    for resident in host["residents"]:
        for program in _roots_programs(resident):
            yield from _exposed(user, program, f"a command that root runs for {resident['name']}")
    yield from of_archive(host)


def of_archive(host: Host) -> Iterator[Finding]:
    """Only warnings: an archive is often a mount that has no owners to speak of."""
    if archive := host.get("archive"):
        yield from map(Finding.as_warning, _exposed(host["user"], archive, "the archived weights"))


def _roots_programs(resident: dict[str, Any]) -> list[str]:
    """Those that its commands name by their whole path. What a script goes on to run cannot be seen."""
    commands = [] if resident.get("user") else [resident.get(key) for key in ("start", "stop", "running")]
    words: list[str] = []
    for command in filter(None, [*commands, (resident.get("check") or {}).get("command")]):
        with suppress(ValueError):
            line = command if isinstance(command, str) else shlex.join(map(str, command))
            lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            words += lexer
    named = (each for each in words if each.startswith("/") and os.path.isfile(each))
    return sorted({each for each in named if os.access(each, os.X_OK) or each.endswith((".sh", ".py"))})


def _exposed(user: str, path: str, what: str) -> Iterator[Finding]:
    if place := _way_in(user, path):
        fix = "Give that to root alone, use another folder, or set sublet_user to a new name."
        yield Finding("serving-user", f"{user} can change {place}, and so {what}", fix)


def _way_in(user: str, path: str) -> Path | None:
    """The topmost place on the way to `path`, by its name or through its links, that this user can change."""
    account = system.account(user)
    if account and not account.pw_uid:  # Preflight has a finding for that.
        return None
    for end in (Path(path), Path(os.path.realpath(path))):
        for place in filter(os.path.exists, (*reversed(end.parents), end)):
            status = place.stat()
            if account and account.pw_uid in (status.st_uid, place.lstat().st_uid):
                return place
            # An ACL shows in the group's bits. In a sticky folder, such as /tmp, nobody can replace another's entry.
            is_open = status.st_mode & 0o022 and (place == end or not status.st_mode & stat.S_ISVTX)
            if is_open and access.allows(user, os.W_OK, str(place)) is not False:
                return place
    return None
