"""The one undo, for a role's revert, teardown, restore_services.yml and the lease timer alike."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from .. import clock, system
from ..findings import RESIDUE, Finding
from ..lease import notify, timer
from ..records import Entry
from ..residents import bystanders, restoring
from . import kinds, ledger

RETRY = "Remove the cause, then run invoke trial.teardown again."
# A teardown pauses to collect the logs. If it has not gone on by then, the timer finishes for it.
HANDOVER_SECONDS = 45


@dataclass(frozen=True)
class Cause:
    by: str
    kind: str | None = None  # for the owner's notify command


OPERATOR = Cause("the operator", "ended")


@dataclass
class Outcome:
    loan: str | None = None
    handled: list[Entry] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    released: bool = False
    ending: str | None = None


def undo(
    phases: Sequence[str] = ledger.PHASES,
    steps: Sequence[str] | None = None,
    only_loan: str | None = None,
    cause: Cause = OPERATOR,
    ending: bool = False,
    dry_run: bool = False,
) -> Outcome:
    """Undoes these phases, or some steps' part in them. With `ending`, the rest is to follow."""
    with ledger.locked() as book:
        if book is None and not dry_run:
            ledger.abandon_opening()
        book = book or ledger.read("closing")
        if book is None or only_loan not in (None, book.loan["id"]):
            return Outcome()
        if dry_run:
            due = [entry for phase in ledger.PHASES if phase in phases for entry in _due(book, phase, steps)]
            return Outcome(book.loan["id"], due, released=not steps and "release" in phases)
        return undo_held(book, phases, steps, cause, ending)


def undo_held(
    book: ledger.Ledger, phases: Sequence[str], steps: Sequence[str] | None, cause: Cause, ending: bool = False
) -> Outcome:
    """Under the lock. Nothing that fails stops what follows."""
    ledger.mend(book)
    outcome = Outcome(book.loan["id"])
    releasing = not steps and "release" in phases
    if (ending or releasing) and not book.loan.get("ending"):
        book.loan.update({"ending": f"given back by {cause.by}", "by_operator": cause == OPERATOR})
        book.note(book.loan["ending"], cause.kind)
        book.save_progress()
    outcome.ending = book.loan.get("ending")
    if book.loan.get("damage") and "residents" in phases and not steps:
        message = f"The ledger is damaged ({book.loan['damage']}). What could be read was undone"
        outcome.findings.append(Finding("ledger-unreadable", message, "See what invoke trial.audit still lists."))

    if not steps and "stop" in phases:
        _reopen_our_running_units(book)
    if "files" in phases and bystanders.adopt(book):
        book.save_progress()
    if "residents" in phases:
        restoring.reopen_dependents(book)
    for phase in (each for each in ledger.PHASES[:-1] if each in phases):
        if phase != "stop" and not steps:  # Not earlier, or a log of ours might take the room.
            book.free_reserve()
        _undo_phase(book, _due(book, phase, steps), outcome)
    if ending:
        book.loan["resume"] = round(time.time()) + HANDOVER_SECONDS
        book.loan["resume_steady"] = round(clock.steady()) + HANDOVER_SECONDS
    if notify.tell(book) or ending:
        book.save_progress()
    # The timer and this code go last, and only when there is nothing left for them to retry.
    if releasing and all(entry["phase"] == "release" for entry in book.pending()):
        _release(book, outcome)
    return outcome


def finish_closing() -> list[Finding]:
    """Under the lock, with no loan open: removes the timer of one that was cut short at its very start or end."""
    ledger.abandon_opening()
    book = ledger.read("closing")
    return undo_held(book, ledger.PHASES, None, OPERATOR).findings if book else []


def _release(book: ledger.Ledger, outcome: Outcome) -> None:
    """The loan ends before the timer goes, so that no crash leaves an open loan with nothing to end it."""
    try:
        book.move("closing")
        _undo_phase(book, _due(book, "release", None), outcome, save=False)
        if book.pending():
            book.save_progress()
        else:
            book.close()
            outcome.released = True
            timer.forget()
    except OSError as error:
        outcome.findings.append(Finding("undo-failed", f"The ledger cannot be closed: {error}", RETRY))


def _reopen_our_running_units(book: ledger.Ledger) -> None:
    """A step that was under way may have started one after an earlier attempt had passed it by."""
    ours = {entry["name"]: entry for entry in book.entries if (entry["kind"], entry["phase"]) == ("unit", "stop")}
    for name, entry in ours.items():
        if entry["status"] == "done" and system.is_running(name):
            entry["status"] = "open"


def _due(book: ledger.Ledger, phase: str, steps: Sequence[str] | None) -> list[Entry]:
    return [e for e in reversed(book.pending()) if e["phase"] == phase and (not steps or e["step"] in steps)]


def _undo_phase(book: ledger.Ledger, due: list[Entry], outcome: Outcome, save: bool = True) -> None:
    """Residents first; other changes one by one, latest first; then the checks, all at once."""
    parts = restoring.parts_of(due)
    restoring.bring_back(book, parts)
    findings = [_conclude_part(book, part) for part in parts]
    settled = {id(entry) for part in parts for entry in (part.start, part.check)}
    rest = [entry for entry in due if id(entry) not in settled]
    findings += [_attempt(book, entry) for entry in rest if entry["kind"] != "check"]
    evidence = [entry for entry in rest if entry["kind"] == "check"]
    if book.loan["boot_id"] != system.boot_id():
        # Nothing of ours survived the reboot, and residents that start at boot hold the GPUs again.
        for entry in (each for each in evidence if each["phase"] == "stop"):
            entry["status"] = "done"
    if evidence := [entry for entry in evidence if entry["status"] == "open"]:
        with ThreadPoolExecutor(len(evidence)) as pool:
            findings += pool.map(lambda entry: _attempt(book, entry), evidence)
    outcome.handled += due
    outcome.findings += filter(None, findings)
    if due and save:
        book.save_progress()


def _conclude_part(book: ledger.Ledger, part: restoring.Part) -> Finding | None:
    """One that is down stays open, for the timer to try again. One that runs and fails its check is only reported."""
    error = part.refusal or (OSError(part.problem) if part.problem else None)
    has_failed = part.is_down or part.refusal is not None
    finding = _conclude(book, part.start, error if has_failed else None)
    if part.start["status"] == "open" and part.start.get("fell") == "perhaps":  # It may be broken for its own reasons.
        part.start["status"] = "failed"
    if part.check and has_failed:
        part.check.update({"status": part.start["status"], "detail": str(error)})
        part.check.pop("at", None)
    elif part.check:
        finding = _conclude(book, part.check, error)
    return finding


def _start_of(book: ledger.Ledger, check: Entry) -> Entry | None:
    starts = {(check["phase"], kind, kinds.key(check)[2]) for kind in ("unit", "container", "command")}
    return next((entry for entry in reversed(book.entries) if kinds.key(entry) in starts), None)


def _attempt(book: ledger.Ledger, entry: Entry) -> Finding | None:
    try:
        _refuse_if_its_subject_was_left(book, entry)
        if not entry.get("after_reboot") or book.loan["boot_id"] != system.boot_id():
            kinds.undo(entry, book.backups)
    except Exception as failure:  # Whatever is wrong with this entry, the residents must still come back.
        return _conclude(book, entry, failure)
    entry["at"] = round(time.time())
    return _conclude(book, entry, None)


def _conclude(book: ledger.Ledger, entry: Entry, error: Exception | None) -> Finding | None:
    name = kinds.label(entry)
    if isinstance(error, kinds.Superseded):
        entry.update({"status": "left", "detail": str(error), "superseded": True})
        return None
    if isinstance(error, kinds.LeftAlone):
        entry.update({"status": "left", "detail": str(error), "edited": isinstance(error, kinds.Edited)})
        book.note_once(f"{name} was left as it is: {error}", "resident-down" if _is_resident(entry) else None)
        return Finding(RESIDUE, f"{name} was left as it is: {error}", "Decide with the node's owner.")
    if error:
        entry["detail"] = str(error)
        entry.pop("at", None)
        # A failed change is tried again. A failed check is evidence: it is reported, and does not hold the node.
        if entry["kind"] == "check" or entry.get("excused"):
            entry["status"] = "failed"
        if entry.get("excused"):
            if entry["kind"] != "check":
                book.note_once(f"{name}, which was unhealthy before, did not start", "resident-down")
            return None
        if _is_resident(entry):
            book.note_once(f"{name} did not come back", "resident-down")
            logs = entry.get("logs") or f"journalctl -u {name}"
            fix = f"Read {logs} on the node, then run invoke trial.teardown again."
            return Finding("resident-unhealthy", f"{name} did not come back: {error}", fix)
        return Finding("undo-failed", f"{name}: {error}", RETRY)
    entry["status"] = "done"
    entry.pop("detail", None)
    return None


def _is_resident(entry: Entry) -> bool:
    return kinds.starts_resident(entry) or (entry["phase"], entry["kind"]) == ("residents", "check")


def _refuse_if_its_subject_was_left(book: ledger.Ledger, entry: Entry) -> None:
    """Old bytecode does not belong beside upgraded source, and a resident that was not started needs no check."""
    if entry["kind"] == "check" and (start := _start_of(book, entry)) and start["status"] == "left":
        raise kinds.Superseded("it was not started")
    source = next((each for each in reversed(book.entries) if each["name"] == entry.get("follows")), None)
    if source and source["status"] == "left":
        raise kinds.Superseded("its source has changed")
