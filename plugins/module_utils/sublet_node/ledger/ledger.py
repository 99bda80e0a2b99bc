"""The node's own record of a loan: every change outside the store, and how to undo it.

    ledger/opening/    a loan whose timer is being armed
    ledger/open/       the same folder, while the loan is under way
    ledger/closing/    once only the timer is left to remove
    ledger/LOAN/       and once that is gone too

docs/reference/ledger.md describes what is in it.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .. import durations, files, layout, system
from ..findings import refusal
from ..lease import notice, timer
from ..records import Entry, Loan
from . import kinds, ledger_file, salvage

FORMAT, PHASES = ledger_file.FORMAT, ledger_file.PHASES

# Freed as the node is given back: restoring a file and removing a user need room, even on a full disk.
RESERVE_BYTES = 8 << 20
# Whoever holds the lock may be waiting for a resident that is slow to stop or to start.
LOCK_SECONDS = 3600


class Ledger:
    def __init__(self, folder: str, data: dict[str, Any]) -> None:
        self.folder, self.data = folder, data
        self.loan: Loan = data["loan"]
        self.entries: list[Entry] = data["entries"]
        self.events: list[dict[str, Any]] = data["events"]
        self.needs_mending = False

    @property
    def backups(self) -> str:
        return f"{self.folder}/backups"

    def pending(self) -> list[Entry]:
        return [entry for entry in self.entries if entry["status"] == "open"]

    def save(self) -> None:
        """Durable on return, as it must be before a change is made."""
        self.data["serial"] += 1
        self._write()
        self._copy()

    def save_progress(self) -> None:
        """A full disk must not keep the residents down. At worst an entry is undone twice."""
        try:
            self.save()
        except OSError:
            self._copy()

    def _write(self) -> None:
        files.replace(files.resolved(f"{self.folder}/ledger.json"), ledger_file.encode(self.data), 0o600)

    def _copy(self) -> None:
        if self.data["format"] == 1:  # The node's own command may be one that knows of no copy.
            return
        path = files.resolved(layout.LEDGER_COPY)
        try:
            files.replace(path, ledger_file.encode(self.data), 0o600)
        except OSError:
            with suppress(OSError):
                os.unlink(path)

    def note(self, event: str, kind: str | None = None) -> None:
        """An event with a kind is one that the owner is told of."""
        self.events.append({"at": round(time.time()), "event": event, **({"kind": kind} if kind else {})})

    def note_once(self, event: str, kind: str | None = None) -> None:
        if all(each["event"] != event for each in self.events):
            self.note(event, kind)

    def refuse_if_ending(self) -> None:
        if ending := self.loan.get("ending") or (self.loan.get("damage") and "given back, as its ledger is damaged"):
            raise refusal("loan-held", f"This loan is being {ending}", "Run invoke trial.teardown to finish.")

    def add(self, step: str, wanted: Sequence[Entry], dry_run: bool = False) -> bool:
        """Adding a thing again keeps the state in which it was first found."""
        changed = False
        for entry in map(kinds.normalised, wanted):
            if entry.get("phase") not in PHASES:
                raise ValueError(f"{entry} needs a phase, one of {PHASES}")
            known = next((each for each in self.pending() if kinds.key(each) == kinds.key(entry)), None)
            if known and kinds.is_superseded_by(known, entry):
                for each in (e for e in self.pending() if entry["name"] in (e["name"], e.get("follows"))):
                    each["before"] = each["before"] if dry_run else kinds.capture(each, self.backups, each["number"])
            if known and "excused" in known:
                entry = {**entry, "excused": known["excused"]}
            if known and "needs" in known:  # What it needs may have been stopped by now.
                entry = {**entry, "needs": known["needs"] | entry.get("needs", {})}
            if known and known == {**known, **entry}:
                continue
            changed = True
            if dry_run:
                continue
            if known:
                known.update(entry)
            else:
                number = len(self.entries)
                before = kinds.capture(entry, self.backups, number)
                if kinds.starts_resident(entry):
                    entry = {**entry, "since": round(time.time())}
                self.entries.append({**entry, "number": number, "step": step, "before": before, "status": "open"})
        return changed

    def record(self, step: str, wanted: Sequence[Entry], dry_run: bool = False) -> bool:
        """Durable on return."""
        self.refuse_if_ending()
        changed = self.add(step, wanted, dry_run)
        if changed and not dry_run:
            self.save()
        elif not dry_run:  # An earlier run may have died between its rename and its sync.
            files.sync_folder(self.folder)
            self._copy()
        return changed

    def free_reserve(self) -> None:
        with suppress(OSError):
            os.unlink(f"{self.folder}/reserve")

    def move(self, name: str) -> None:
        os.rename(self.folder, f"{layout.LEDGER}/{name}")
        self.folder = f"{layout.LEDGER}/{name}"
        files.sync_folder(layout.LEDGER)

    def close(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(layout.LEDGER_COPY)
        latest = max((path.stat().st_mtime_ns for path in _closed() if path.name != "closing"), default=0)
        self.move(self.loan["id"])
        with suppress(OSError):
            self._write()
        if os.stat(self.folder).st_mtime_ns <= latest:  # The clock has been set back, and this is still the last loan.
            os.utime(self.folder, ns=(latest + 10**9,) * 2)

    def start(self) -> dict[str, Any] | None:
        """The node as it was when the loan began."""
        with suppress(OSError, LookupError, TypeError, ValueError):
            return dict(files.read_json(f"{self.folder}/start.json")["node"])
        return None

    def pauses(self) -> list[dict[str, Any]]:
        """Each resident's time down: from just before its stop until its check, or else its start, succeeded."""
        found = []
        for start in filter(kinds.starts_resident, self.entries):
            later = (e for e in self.entries[start.get("number", 0) :] if e["phase"] == "residents")
            last = next((e for e in later if e["kind"] == "check" and kinds.label(e) == kinds.label(start)), start)
            times = {"since": start.get("since"), "until": last.get("at"), "status": last["status"]}
            if not start.get("excused") and (problem := start.get("detail") or last.get("detail")):
                times["problem"] = problem
            found.append({"resident": start.get("resident", start["name"]), "part": kinds.label(start), **times})
        return found

    def summary(self) -> Loan:
        pending, loan = self.pending(), self.loan.copy()
        loan.pop("notify", None)  # It may hold a secret URL.
        unwell = [each for each in self.loan["baseline"].get("residents", []) if each.get("problem")]
        return {
            **loan,
            "format": self.data["format"],
            "by_operator": by_operator(self.loan),
            "steps": sorted({entry["step"] for entry in pending}),
            "paused": [kinds.label(entry) for entry in pending if kinds.starts_resident(entry)],
            "outstanding": [kinds.label(e) for e in pending if e["kind"] not in ("check", "watch")],
            "excused": sorted(
                {e["resident" if e["kind"] == "container" else "name"] for e in self.entries if e.get("excused")}
                | {each.get("unit") or each["name"] for each in unwell}
            ),
            "events": self.events,
            "pauses": self.pauses(),
            "backups": self.backups,
            "logs": sorted(path.name for path in Path(layout.LOGS, self.loan["id"]).glob("*.log")),
        }


def by_operator(loan: Loan) -> bool:
    """Whether a teardown ended it, and not the node or its owner. An earlier release recorded only the words."""
    return bool(loan.get("by_operator", loan.get("ending") == "given back by the operator"))


def read(name: str = "open") -> Ledger | None:
    """The newest whole copy, or failing that, what can be made of the damaged ones. Needs no lock."""
    folder = f"{layout.LEDGER}/{name}"
    paths = [f"{folder}/ledger.json", *([layout.LEDGER_COPY] if name in ("open", "closing") else [])]
    readings = [ledger_file.decode(_bytes_of(path)) for path in paths]
    if (later := max(each.format for each in readings)) > FORMAT and not any(each.whole for each in readings):
        error = f"its format is {later}, and this release reads up to {FORMAT}"
        fix = "Use the release of sublet that opened this loan, or a later one."
        raise refusal("ledger-unreadable", f"{paths[0]} cannot be read: {error}", fix)
    if not os.path.isdir(folder):
        return None
    on_disk = readings[0]
    if on_disk.whole and on_disk.loan:
        readings = [each for each in readings if each.loan and each.loan["id"] == on_disk.loan["id"]]
    if best := max((each for each in readings if each.whole), key=lambda each: each.serial, default=None):
        data = {"format": best.format, "serial": best.serial, "loan": best.loan, "events": best.events}
        book = Ledger(folder, {**data, "entries": list(best.entries.values())})
    else:
        book = Ledger(folder, salvage.piece_together(folder, readings))
    book.needs_mending = not on_disk.whole
    return book


def _bytes_of(path: str) -> bytes:
    """Up to the first block that the disk cannot read."""
    content = b""
    with suppress(OSError), open(path, "rb", buffering=0) as stream:
        while block := stream.read(4096):
            content += block
    return content


def _closed() -> list[Path]:
    return [path for path in Path(layout.LEDGER).glob("*") if path.name[0].isdigit() or path.name == "closing"]


def last_closed() -> Ledger | None:
    """By their folders' times, which closing keeps in order: a loan's id begins with its controller's clock."""
    closed = sorted(_closed(), key=lambda path: (path.name == "closing", path.stat().st_mtime_ns, path.name))
    return read(closed[-1].name) if closed else None


def make_folder() -> None:
    for folder, mode in ((os.path.dirname(layout.LEDGER), 0o755), (layout.LEDGER, 0o700)):
        if not os.path.isdir(folder):
            os.makedirs(folder, mode, exist_ok=True)
            os.chmod(folder, mode)
            files.sync_folder(os.path.dirname(folder))


@contextmanager
def locked() -> Iterator[Ledger | None]:
    """The open ledger, if any, for one process at a time. The lock is its folder, which only root can open."""
    if not os.path.isdir(layout.LEDGER):
        yield None
        return
    descriptor = os.open(layout.LEDGER, os.O_RDONLY)
    try:
        _lock(descriptor)
        yield read()
    finally:
        os.close(descriptor)


def _lock(descriptor: int) -> None:
    if files.lock(descriptor, LOCK_SECONDS):
        return
    message = f"Another process has held this node's ledger for {durations.text(LOCK_SECONDS)}"
    raise refusal("loan-held", message, f"Find it with sudo lslocks | grep {layout.LEDGER}, and end it if it is stuck.")


def held() -> Ledger:
    """The open ledger, for a caller that has the lock."""
    if (book := read()) is None:
        raise refusal("step-missing", "No loan is open on this node", "Run invoke trial.lease first.")
    return book


def mend(book: Ledger) -> None:
    """Under the lock: writes a damaged ledger afresh, and keeps the damaged file beside it."""
    if book.needs_mending:
        with suppress(OSError):
            os.link(f"{book.folder}/ledger.json", f"{book.folder}/ledger.damaged")
        book.note(f"its ledger was damaged; {book.loan.get('damage', 'nothing was lost')}")
        book.save_progress()
        book.needs_mending = False


@contextmanager
def required() -> Iterator[Ledger]:
    with locked() as ledger:
        yield ledger or held()


@contextmanager
def covering(entries: Sequence[Entry]) -> Iterator[None]:
    """Holds off any undo while a recorded change is made. The timer may have fired since it was recorded."""
    with required() as ledger:
        ledger.refuse_if_ending()
        if not {kinds.key(kinds.normalised(each)) for each in entries} <= set(map(kinds.key, ledger.pending())):
            raise refusal("loan-held", "This change has just been undone by someone else", "Run invoke trial.status.")
        yield


def create(loan: Loan, node: dict[str, Any], arm: Callable[[], object]) -> Ledger:
    """Under the lock. The loan is open only once its timer runs, so no crash leaves one that never ends."""
    loan = {**loan, "opened": round(time.time()), "boot_id": system.boot_id()}
    book = Ledger(
        f"{layout.LEDGER}/opening", {"format": FORMAT, "serial": 0, "loan": loan, "entries": [], "events": []}
    )
    abandon_opening()
    files.remove(files.resolved(layout.LEDGER_COPY))
    try:
        os.makedirs(book.backups, 0o700)
        with open(f"{book.folder}/reserve", "wb") as reserve:
            reserve.write(os.urandom(RESERVE_BYTES))  # Zeros would take no room on a filesystem that compresses.
        files.write_json(f"{book.folder}/start.json", {"loan": loan, "node": node}, 0o600)
        book.note("taken", "began")
        book.add("lease", [*timer.entries(), *notice.entries()])
        book._write()
        files.sync_folder(layout.LEDGER)
        arm()
    except OSError as error:
        abandon_opening()
        fix = f"See that {layout.STATE} and /etc have room, and can be written to."
        raise refusal("disk-space", f"The loan cannot be opened: {error}", fix) from error
    book.move("open")
    book._copy()
    return book


def abandon_opening() -> None:
    """Under the lock. Nothing but the timer can have been made."""
    if os.path.isdir(folder := f"{layout.LEDGER}/opening"):
        for entry in reversed(timer.entries()):
            with suppress(OSError, kinds.LeftAlone):
                kinds.undo({**kinds.normalised(entry), "before": None}, "")
        files.remove(files.resolved(folder))
        timer.forget()
