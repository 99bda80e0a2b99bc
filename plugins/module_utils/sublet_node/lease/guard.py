"""Whether the open loan will end when it should, and mending its timer when it would not."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import layout, system
from ..findings import Finding, Refusal
from ..ledger import ledger
from ..records import Loan
from . import lease, timer

# Three ticks. A healthy node has begun to give itself back by then.
LATE = 45
# The first tick after a boot waits for the network.
BOOT_SECONDS = 300
# A stop or an undo may hold the ledger's lock for minutes, and a tick waits for it.
LONGEST_WORK = 900
# Systemd forgets how the last tick ended as the next begins, so one that is under way gets this long to end.
SETTLE_SECONDS = 2

_MEND = (
    "Run invoke trial.teardown, or invoke trial.extend to start the timer again. "
    f"On the node, journalctl -u {timer.SERVICE} has the timer's output."
)


@dataclass(frozen=True)
class Guard:
    problem: str | None = None  # why nothing would end the loan
    overdue: str | None = None  # why it should have ended already
    outdated: bool = False  # an earlier release armed it
    hung: bool = False
    rebooted: bool = False  # no fault as yet, but nothing may rely on the loan

    def findings(self) -> list[Finding]:
        found = []
        if self.problem:
            found.append(Finding("lease-unguarded", f"Nothing will end this node's loan: {self.problem}", _MEND))
        if self.overdue:
            message = f"This node should have been given back: {self.overdue}"
            found.append(Finding("lease-overdue", message, "Run invoke trial.teardown."))
        return found

    def to_json(self) -> dict[str, Any]:
        needs_arming = bool(self.problem or self.overdue or self.outdated or self.rebooted)
        return {"problem": self.problem, "overdue": self.overdue, "needs_arming": needs_arming}


def look(book: ledger.Ledger | None) -> Guard:
    """Reads only, and must not be called under the ledger's lock."""
    if book is None:
        return Guard()
    problem, hung = timer.fault(), False
    if not problem:
        problem, hung = _fault_of_ticks(book)
    outdated = book.data["format"] < ledger.FORMAT or not timer.sums()
    found = Guard(problem, _overdue(book), outdated, hung, _has_rebooted(book))
    # The loan may have ended, and taken its timer with it, while we looked.
    return Guard() if found.findings() and ledger.read() is None else found


def _is_locked() -> bool:
    descriptor = os.open(layout.LEDGER, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def _has_rebooted(book: ledger.Ledger) -> bool:
    return bool(book.loan["boot_id"] != system.boot_id())


def _fault_of_ticks(book: ledger.Ledger) -> tuple[str | None, bool]:
    """And whether a tick is hung."""
    settled = time.monotonic() + SETTLE_SECONDS
    while (last := timer.last_tick()).running and time.monotonic() < settled:
        time.sleep(0.1)
    if last.running:
        hung = last.age > (LONGEST_WORK if _is_locked() else 2 * LATE)
        return f"a run of its timer has not ended after {last.age:.0f} s" if hung else None, hung
    if last.failure:
        return f"the last run of its timer failed ({last.failure})", False
    if last.idle > (BOOT_SECONDS if _has_rebooted(book) else LATE):
        return f"its timer has not run for {last.idle:.0f} s", False
    return None, False


def _overdue(book: ledger.Ledger) -> str | None:
    loan = book.loan
    if loan.get("ending") and (stuck := [each["name"] for each in book.pending() if each.get("detail")]):
        return f"it is being {loan['ending']}, and has failed at {', '.join(stuck)}"
    patience = LONGEST_WORK if loan.get("ending") else LATE
    if _has_rebooted(book):
        is_late = timer.seconds_armed() > max(patience, BOOT_SECONDS)
        return "it has rebooted, which ends a loan" if is_late else None
    ends = {"its deadline": loan["deadline"], "its grace period": (loan.get("trouble") or {}).get("until")}
    for name, moment in ends.items():
        if moment is not None and (late := lease.now(loan) - moment) > patience:
            return f"{name} ran out {late:.0f} s ago"
    return None


def insist(arm: Callable[[], bool] | None = None, members: Loan | None = None) -> str | None:
    """Refuses unless the open loan may go on, under a timer that works. Says what it had to mend.

    Without `arm`, which writes this release's files, it can only start the timer again.
    """
    found = look(ledger.read())
    if mends := bool(found.problem or (arm and found.outdated)):
        if found.hung:  # It may hold the lock.
            timer.kill_tick()
        with ledger.required() as book:
            book.refuse_if_ending()
            if arm:
                lease.carry_on(book, arm, {} if "members" in book.loan else members or {})
            timer.restart()
            if found.problem:
                book.note_once(f"its timer was started again, because {found.problem}")
                book.save_progress()
        timer.tick_now()
    held = ledger.read()
    if held is None:
        if mends:
            message = "The loan was due to end, and the node has now given itself back"
            raise Refusal(Finding("lease-overdue", message, "Run invoke trial.teardown, then borrow the nodes again."))
        return None
    held.refuse_if_ending()
    if _has_rebooted(held):
        raise Refusal(*Guard(overdue="it has rebooted, which ends a loan").findings())
    if findings := (look(held) if mends else found).findings():
        raise Refusal(*findings)
    return found.problem


def of_mending(mended: str | None) -> list[Finding]:
    message = f"Its lease timer was started again, because {mended}"
    fix = "Ask the node's owner whether that was meant."
    return [Finding("lease-unguarded", message, fix, stops=False)] if mended else []
