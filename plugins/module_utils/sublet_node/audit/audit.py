"""Compares the node with its state at the start of a loan, and says whose each difference is. Changes nothing."""

from __future__ import annotations

import grp
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from .. import files, layout, system
from ..findings import RESIDUE, Finding
from ..ledger import kinds, ledger
from ..machine import mounts, shm, store
from ..records import Entry
from ..residents.residents import Resident
from . import belongings, strangers, survey

KEPT, CHANGED, UNKNOWN = "kept", "changed", "unknown"
ON_LOAN = "part of the open loan"
# Of one category and kind. The rest are counted, in one more difference.
LISTED = 50
_SCRATCH = (shm.PATH, "/tmp", "/var/tmp")


@dataclass(frozen=True)
class Difference:
    category: str  # kept on purpose, changed by someone else, a residue, or unknown
    kind: str
    name: str
    detail: str
    size: int | None = None
    owner: str | None = None
    remove: str | None = None
    count: int = 1  # how many it stands for
    on_loan: bool = False  # It goes when the open loan ends.

    def finding(self) -> Finding:
        facts = [system.amount(self.size) if self.size is not None else "", self.owner and f"owned by {self.owner}"]
        about = f" ({', '.join(filter(None, facts))})" if any(facts) else ""
        fix = f"If its owner agrees, run on the node: {self.remove}" if self.remove else "Decide with the node's owner."
        return Finding(RESIDUE, f"{self.name}{about} was left as it is: {self.detail}", fix)


def audit(store_path: str, declared: Sequence[Resident]) -> dict[str, Any]:
    """Against the open loan's start, or else the last one's. With neither, only the store is listed."""
    held = ledger.read()
    book = held or ledger.last_closed()
    start = book.start() if book else None
    sizes, others = store.examine(store_path)
    found = [_of_path(KEPT, path, what, False, sizes.get(path)) for path, what in store.kept(store_path).items()]
    if book:
        records = [path for path in (layout.LEDGER, layout.LOGS) if os.path.exists(path)]
        found += [_of_path(KEPT, path, "the records of loans", removable=False) for path in records]
        found += _Comparison(book, held is not None, start, declared).differences(others)
    # A thing can be seen both in the ledger and in the survey, and the ledger knows more.
    unique = {(each.kind, each.name): each for each in reversed(found)}
    return {"loan": book and book.loan["id"], "compared": bool(start), "differences": _summary(list(unique.values()))}


def _summary(found: list[Difference]) -> list[Difference]:
    """The largest are listed."""

    def heading(each: Difference) -> tuple[str, str, bool]:
        return each.category, each.kind, each.on_loan

    listed, counted = [], []
    for (category, kind, on_loan), group in groupby(sorted(found, key=heading), heading):
        ranked = sorted(group, key=lambda each: (-(each.size or 0), each.name))
        listed += ranked[:LISTED]
        if rest := ranked[LISTED:]:
            below = f" below {os.path.commonpath([each.name for each in rest])}" if kind == "path" else ""
            detail = ON_LOAN if on_loan else "there are too many to list"
            size = sum(each.size or 0 for each in rest) or None
            name = f"{len(rest):,} more{below}"
            counted.append(Difference(category, kind, name, detail, size, count=len(rest), on_loan=on_loan))
    return sorted(listed, key=lambda each: (each.category, each.kind, each.name)) + counted


def _of_path(category: str, path: str, detail: str, removable: bool = True, size: int | None = None) -> Difference:
    try:
        owner = system.user_name(os.lstat(path).st_uid)
    except FileNotFoundError:
        return Difference(category, "path", path, f"{detail}; it is gone")
    advised = removable and category == RESIDUE and not _holds_a_mount(path)
    remove = f"sudo rm -r -- {shlex.quote(path)}" if advised else None
    return Difference(category, "path", path, detail, files.size_of(path) if size is None else size, owner, remove)


def _holds_a_mount(path: str) -> bool:
    """rm -r would go on into whatever is mounted there."""
    inside = f"{files.resolved(path)}/"
    return os.path.isdir(path) and any(f"{each.point}/".startswith(inside) for each in mounts.mounted())


class _Comparison:
    def __init__(
        self, book: ledger.Ledger, is_open: bool, start: dict[str, Any] | None, declared: Sequence[Resident]
    ) -> None:
        self.book, self.is_open, self.start, self.declared = book, is_open, start, declared
        self.since = start["at_ns"] if start else book.loan.get("opened", 0) * 10**9
        self.paused = {entry["name"]: entry for entry in book.pending() if kinds.starts_resident(entry)}
        self.before = strangers.Before(book, self.since)
        self.belongings = belongings.Belongings(book.entries, start, book.loan.get("opened", 0))
        self.group = self._our_group()
        self.now: dict[str, survey.Things | None] = {}

    def _our_group(self) -> int | None:
        """Once the loan's group is removed, its number may be given to another."""
        gid = self.belongings.gid
        with suppress(KeyError):
            return gid if gid is None or grp.getgrgid(gid).gr_name == layout.GROUP else None
        return gid

    def _ours(self, residue: Difference) -> Difference:
        return replace(residue, category=KEPT, detail=ON_LOAN, remove=None, on_loan=True) if self.is_open else residue

    def differences(self, others: Sequence[str]) -> Iterator[Difference]:
        for entry in {(each["kind"], kinds.label(each)): each for each in self.book.entries}.values():
            yield from self._of_entry(entry)
        for path in others:
            yield from self._of_stranger(path)
        if self.group is not None:
            for folder in _SCRATCH:
                ours, doubted = self.belongings.files_in(folder)
                yield from (self._ours(_of_path(RESIDUE, path, "the trial made it")) for path in ours)
                yield from (
                    _of_path(UNKNOWN, path, f"it may be the trial's, but {why}") for path, why in doubted.items()
                )
        if self.start:
            self.now = survey.take(self.declared)["things"]
            for kind, before in self.start["things"].items():
                yield from self._of_kind(kind, before, self.now.get(kind))

    def _of_kind(self, kind: str, before: survey.Things | None, now: survey.Things | None) -> Iterator[Difference]:
        if before is not None and now is not None:
            names = [name for name in {*before, *now} if _state(before, name) != _state(now, name)]
            yield from (self._of_thing(kind, name, before.get(name), now.get(name)) for name in names)
        elif before is not None or now is not None:
            when = "cannot be read now" if now is None else "could not be read when the loan began"
            yield Difference(UNKNOWN, kind, "(all)", f"they {when}, so they were not compared")

    def _of_entry(self, entry: Entry) -> Iterator[Difference]:
        name, status, detail = entry["name"], entry["status"], entry.get("detail", "")
        if entry["kind"] == "path" and _differs(entry):
            if status == "open" and self.is_open:
                yield Difference(KEPT, "path", name, ON_LOAN, on_loan=True)
            elif status == "left" and "owner" in entry:
                for path in files.topmost(name, lambda path, found: path != name and found.st_uid != entry["owner"]):
                    yield from self._of_stranger(path)
            elif status == "left" and not entry.get("superseded"):
                yield self._left_file(entry)
            elif status != "left" and not entry["before"] and "sublet" in os.path.basename(name):
                yield _of_path(RESIDUE, name, "it is ours, and should be gone")
            elif status != "open":
                yield _of_path(CHANGED, name, detail or "it has changed since we restored it")
        elif entry["kind"] == "mount" and (size := system.space(name)[0]) != entry["before"]["size"]:
            if status == "open":
                yield Difference(KEPT, "mount", name, ON_LOAN, size, on_loan=True)
            elif status == "left":
                remount = f"sudo mount -o remount,size={entry['before']['size']} {shlex.quote(name)}"
                yield Difference(RESIDUE, "mount", name, detail.partition(";")[0], size, "root", remount)
        elif status == "left" and (entry["kind"] in ("unit", "container") or kinds.starts_resident(entry)):
            yield Difference(CHANGED if entry.get("superseded") else RESIDUE, entry["kind"], kinds.label(entry), detail)

    def _of_stranger(self, path: str) -> Iterator[Difference]:
        if not self.before.had(path):
            yield _of_path(RESIDUE, path, "it is in one of sublet's folders, but is not the trial's to remove")

    def _left_file(self, entry: Entry) -> Difference:
        found = _of_path(
            RESIDUE, entry["name"], entry.get("detail", "it could not be restored"), removable=not entry["before"]
        )
        if not entry["before"] or not kinds.was_edited(entry):
            return found
        # Not as root: the serving user could put a link in the file's place.
        first_owner = entry["before"]["attributes"]["owner"][0]
        uid = next((each["owner"] for each in self.book.entries if "owner" in each), first_owner)
        read = ["sudo", "cat", f"{self.book.backups}/{entry['before']['backup']}"]
        write = ["sudo", "-u", system.user_name(uid), "tee", entry["name"]]
        return replace(found, remove=f"{shlex.join(read)} | {shlex.join(write)} > /dev/null")

    def _of_thing(self, kind: str, name: str, before: Any, now: Any) -> Difference:
        detail = f"was {before['state'] if before else 'not there'}, is {now['state'] if now else 'not there'}"
        if kind == "shared-memory":
            return _of_path(CHANGED, name, "it is new" if now else "it was there")
        if now and (remove := self._how_to_remove(kind, name, now)):
            detail, owner = "it is the trial's, and should be gone", None
            with suppress(KeyError, OSError):
                owner = system.user_name(os.stat(f"/proc/{now['pid']}").st_uid)
            return self._ours(Difference(RESIDUE, kind, name, detail, now.get("size"), owner, remove))
        if before and self._went_with_a_resident(kind, name, before):
            return Difference(KEPT, kind, name, ON_LOAN, on_loan=True)
        return Difference(CHANGED, kind, name, detail + (f" (pid {now['pid']})" if now and "pid" in now else ""))

    def _how_to_remove(self, kind: str, name: str, now: dict[str, Any]) -> str | None:
        """None if it is not ours."""
        if kind == "unit" and name in self.belongings.units:
            return f"sudo systemctl {'reset-failed' if now['state'] == 'failed' else 'stop'} {name}"
        for entry in self.book.entries if kind == "container" else ():
            if (entry["name"], entry.get("state")) == (name, "removed"):
                return f"sudo {entry['engine']} rm --force {name}"
        if kind in ("user", "group") and self._made_account(kind, name):
            return f"sudo {kind}del {name}"
        if "pid" in now and self.belongings.has_process(now["pid"]):
            return f"sudo kill -KILL {now['pid']}"
        return None

    def _made_account(self, kind: str, name: str) -> bool:
        """By the user's comment, since the owner may have made one of the same name. Its group is named after it."""
        user = (self.now.get("user") or {}).get(name, {})
        return (kind, name) == ("group", layout.GROUP) or user.get("comment") == layout.USER_COMMENT

    def _went_with_a_resident(self, kind: str, name: str, before: dict[str, Any]) -> bool:
        if kind in ("unit", "container"):
            return name.rpartition("/")[2] in self.paused
        # The processes of containers, scripts and sockets cannot be traced to them by unit.
        untraceable = any(
            e["kind"] in ("container", "command") or e["name"].endswith(".socket") for e in self.paused.values()
        )
        return "pid" in before and (before["unit"] in self.paused or untraceable)


def _state(things: survey.Things, name: str) -> str | None:
    return things[name]["state"] if name in things else None


def _differs(entry: Entry) -> bool:
    before = entry["before"]
    if not before or not before["backup"]:
        return os.path.lexists(entry["name"]) != bool(before)
    try:
        return bool(files.sha256(files.read(entry["name"])[0]) != before["sha256"])
    except OSError:
        return True
