"""The node's own record of a loan: every change outside the store, and how to undo it.

    ledger/open/ledger.json   the loan under way; replaced whole, so it is never half written
    ledger/open/backups/      files as they were found
    ledger/LOAN/              the same folder, renamed when that loan ended

docs/ledger.md describes the format.
"""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import files, kinds, layout, system
from .findings import refusal

FORMAT = 1
PHASES = ("stop", "files", "residents", "cleanup", "release")


class Ledger:
    def __init__(self, folder: str, data: dict[str, Any]) -> None:
        self.folder, self.data = folder, data
        self.loan: dict[str, Any] = data["loan"]
        self.entries: list[kinds.Entry] = data["entries"]
        self.backups = f"{folder}/backups"

    def pending(self) -> list[kinds.Entry]:
        return [entry for entry in self.entries if entry["status"] == "open"]

    def save(self) -> None:
        files.write_json(f"{self.folder}/ledger.json", self.data, 0o600)

    def note(self, event: str) -> None:
        self.data["events"].append({"at": round(time.time()), "event": event})

    def refuse_if_ending(self) -> None:
        if ending := self.loan.get("ending"):
            raise refusal("loan-held", f"This loan is being {ending}", "Run invoke trial.teardown to finish.")

    def record(self, step: str, wanted: Sequence[kinds.Entry], dry_run: bool = False) -> bool:
        """Durable on return. Recording a thing again keeps the state in which it was first found."""
        self.refuse_if_ending()
        changed = False
        for entry in map(kinds.normalised, wanted):
            if entry.get("phase") not in PHASES:
                raise ValueError(f"{entry} needs a phase, one of {PHASES}")
            known = next((each for each in self.pending() if kinds.key(each) == kinds.key(entry)), None)
            if known and "excused" in known:
                entry = {**entry, "excused": known["excused"]}
            if known and known == {**known, **entry}:
                continue
            changed = True
            if dry_run:
                continue
            if known:
                known.update(entry)
            else:
                before = kinds.capture(entry, self.backups, len(self.entries))
                self.entries.append({**entry, "step": step, "before": before, "status": "open"})
        if changed and not dry_run:
            self.save()
        return changed

    def close(self) -> None:
        parent = os.path.dirname(self.folder)
        os.rename(self.folder, f"{parent}/{self.loan['id']}")
        files.sync_folder(parent)

    def summary(self) -> dict[str, Any]:
        pending = self.pending()
        return {
            **self.loan,
            "steps": sorted({entry["step"] for entry in pending}),
            "paused": [e["name"] for e in pending if e["kind"] == "unit" and e["phase"] == "residents"],
            "excused": sorted(
                {entry["name"] for entry in self.entries if entry.get("excused")}
                | {each["unit"] for each in self.loan["baseline"].get("residents", []) if each["problem"]}
            ),
            "events": self.data["events"],
            "backups": self.backups,
            "logs": sorted(path.name for path in Path(layout.LOGS, self.loan["id"]).glob("*.log")),
        }


def read(name: str = "open") -> Ledger | None:
    """Needs no lock."""
    folder = f"{layout.LEDGER}/{name}"
    fix = "Give the node back by hand; the page says how."
    try:
        data = files.read_json(f"{folder}/ledger.json")
        if data is None:
            return None
        if data["format"] != FORMAT:
            fix = "Use the release of sublet that opened this loan, or a later one."
            raise ValueError(f"its format is {data['format']}, and this release reads {FORMAT}")
        return Ledger(folder, data)
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise refusal("ledger-unreadable", f"{folder}/ledger.json cannot be read: {error}", fix) from error


def last_closed() -> Ledger | None:
    """A loan's id begins with the time at which it was opened."""
    names = os.listdir(layout.LEDGER) if os.path.isdir(layout.LEDGER) else []
    closed = [name for name in names if name[0].isdigit()]
    return read(max(closed)) if closed else None


@contextmanager
def locked() -> Iterator[Ledger | None]:
    """The open ledger, if any, for one process at a time. The lock is its folder, which only root can open."""
    if not os.path.isdir(layout.LEDGER):
        yield None
        return
    descriptor = os.open(layout.LEDGER, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield read()
    finally:
        os.close(descriptor)


@contextmanager
def required() -> Iterator[Ledger]:
    with locked() as ledger:
        if ledger is None:
            raise refusal("step-missing", "No loan is open on this node", "Run invoke trial.lease first.")
        yield ledger


@contextmanager
def covering(entries: Sequence[kinds.Entry]) -> Iterator[None]:
    """Holds off any undo while a recorded change is made. The timer may have fired since it was recorded."""
    with required() as ledger:
        ledger.refuse_if_ending()
        if not {kinds.key(kinds.normalised(each)) for each in entries} <= set(map(kinds.key, ledger.pending())):
            raise refusal("loan-held", "This change has just been undone by someone else", "Run invoke trial.status.")
        yield


def deadline_after(seconds: int | None) -> int | None:
    """By the node's own clock, so a controller with another time does no harm."""
    return None if seconds is None else round(time.time()) + seconds


def take(loan: dict[str, Any], lease_seconds: int | None, baseline: dict[str, Any]) -> bool:
    """Opens the loan. False if this very loan is open already."""
    for folder, mode in ((os.path.dirname(layout.LEDGER), 0o755), (layout.LEDGER, 0o700)):
        if not os.path.isdir(folder):
            os.makedirs(folder, mode, exist_ok=True)
            os.chmod(folder, mode)
            files.sync_folder(os.path.dirname(folder))
    with locked() as held:
        if held and held.loan["id"] == loan["id"]:
            return False
        if held:
            holder = f"{held.loan['operator']} holds this node for trial {held.loan['trial']}"
            raise refusal("loan-held", holder, "Wait, or end that loan with invoke trial.teardown.")
        if os.path.exists(f"{layout.LEDGER}/{loan['id']}"):
            left = f"This node has left loan {loan['id']}, which others still hold"
            raise refusal("loan-held", left, "Run invoke trial.teardown, then bring the trial up again.")
        times = {"opened": round(time.time()), "deadline": deadline_after(lease_seconds)}
        loan = {**loan, **times, "boot_id": system.boot_id(), "baseline": baseline}
        ledger = Ledger(f"{layout.LEDGER}/open", {"format": FORMAT, "loan": loan, "entries": [], "events": []})
        os.makedirs(ledger.backups, 0o700, exist_ok=True)
        ledger.note("taken")
        ledger.save()
        files.sync_folder(layout.LEDGER)
    return True
