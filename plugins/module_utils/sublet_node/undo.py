"""The one undo, for a role's revert, teardown, restore_services.yml and the lease timer alike."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from . import kinds, ledger, system
from .findings import RESIDUE, Finding

RETRY = "Remove the cause, then run invoke trial.teardown again."


@dataclass
class Outcome:
    loan: str | None = None
    handled: list[kinds.Entry] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    released: bool = False


def undo(
    phases: Sequence[str] = ledger.PHASES,
    step: str | None = None,
    only_loan: str | None = None,
    by: str = "the operator",
    dry_run: bool = False,
) -> Outcome:
    """Undoes these phases, or one step's part in them. Nothing that fails stops what follows."""
    with ledger.locked() as book:
        if book is None or only_loan not in (None, book.loan["id"]):
            return Outcome()
        outcome = Outcome(book.loan["id"])
        releasing = step is None and "release" in phases
        if releasing and not dry_run and not book.loan.get("ending"):
            book.loan["ending"] = f"given back by {by}"
            book.note(book.loan["ending"])
            _save(book)
        for phase in (each for each in ledger.PHASES if each in phases):
            # The timer and this code go last, and only when there is nothing left for them to retry.
            if phase == "release" and not dry_run and any(e["phase"] != phase for e in book.pending()):
                break
            due = [e for e in reversed(book.pending()) if e["phase"] == phase and step in (None, e["step"])]
            outcome.handled += due
            if phase == "stop" and book.loan["boot_id"] != system.boot_id():
                # Nothing of ours survived the reboot, and residents that start at boot hold the GPUs again.
                for entry in due:
                    if entry["kind"] == "check":
                        entry["status"] = "done"
                due = [entry for entry in due if entry["status"] == "open"]
            if not dry_run:
                outcome.findings += _undo_phase(book, due)
        outcome.released = releasing and (dry_run or not book.pending())
        if outcome.released and not dry_run:
            try:
                book.close()
            except OSError as error:
                outcome.released = False
                outcome.findings.append(Finding("undo-failed", f"The ledger cannot be closed: {error}", RETRY))
        return outcome


def overdue() -> str | None:
    """Why the node should give itself back now, if it should."""
    book = ledger.read()
    if book is None:
        return None
    if book.loan["boot_id"] != system.boot_id():
        return "the node, after a reboot"
    if book.loan["deadline"] is not None and time.time() >= book.loan["deadline"]:
        return "the node, at the end of the lease"
    return "the node, to finish an earlier attempt" if book.loan.get("ending") else None


def _undo_phase(book: ledger.Ledger, due: list[kinds.Entry]) -> list[Finding]:
    """Changes one by one, latest first; then the checks together, so that a slow one delays no other."""
    findings = []
    for entry in due:
        if entry["kind"] != "check":
            findings.append(_attempt(entry, book.backups))
            _save(book)
    if evidence := [entry for entry in due if entry["kind"] == "check"]:
        with ThreadPoolExecutor(len(evidence)) as pool:
            findings += pool.map(lambda entry: _attempt(entry, book.backups), evidence)
        _reopen_fallen(book, evidence)
        _save(book)
    return [finding for finding in findings if finding]


def _reopen_fallen(book: ledger.Ledger, checked: list[kinds.Entry]) -> None:
    """A resident that started and then died is tried again, like one that would not start."""
    for check in checked:
        unit = check["check"].get("unit")
        if check["status"] == "failed" and unit and not check.get("excused") and not system.is_running(unit):
            start = next((e for e in reversed(book.entries) if kinds.key(e) == (check["phase"], "unit", unit)), None)
            if start and start["status"] != "left":
                start["status"] = check["status"] = "open"


def _attempt(entry: kinds.Entry, backups: str) -> Finding | None:
    name = entry["name"]
    try:
        kinds.undo(entry, backups)
    except kinds.LeftAlone as reason:
        entry.update(status="left", detail=str(reason))
        return Finding(RESIDUE, f"{name} was left as it is: {reason}", "Decide with the node's owner.")
    except Exception as error:  # Whatever is wrong with this entry, the residents must still come back.
        entry["detail"] = str(error)
        # A failed change is tried again. A failed check is evidence: it is reported, and does not hold the node.
        if entry["kind"] == "check" or entry.get("excused"):
            entry["status"] = "failed"
        if entry.get("excused"):
            return None
        if entry["phase"] == "residents":
            fix = f"Read journalctl -u {name} on the node, then run invoke trial.teardown again."
            return Finding("resident-unhealthy", f"{name} did not come back: {error}", fix)
        return Finding("undo-failed", f"{name}: {error}", RETRY)
    entry.update(status="done", at=round(time.time()))
    entry.pop("detail", None)
    return None


def _save(book: ledger.Ledger) -> None:
    """A full disk must not keep the residents down. At worst an entry is undone twice."""
    with suppress(OSError):
        book.save()
