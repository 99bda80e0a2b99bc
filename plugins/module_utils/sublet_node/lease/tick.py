"""What the node does by itself, each time the lease timer fires."""

from __future__ import annotations

import math
import time
from concurrent.futures import ThreadPoolExecutor

from .. import clock, durations, system
from ..ledger import checks, ledger, undo
from ..ledger.undo import Cause
from ..records import Entry
from ..residents import quiet
from ..serving import use
from . import lease, notify, terms


def overdue(book: ledger.Ledger) -> Cause | None:
    """Why the node should give itself back now, if it should."""
    loan, now = book.loan, lease.now(book.loan)
    if loan["boot_id"] != system.boot_id():
        return Cause("the node, after a reboot", "rebooted")
    if loan.get("damage"):
        return Cause(f"the node, because its ledger is damaged ({loan['damage']})", "ledger-damaged")
    if loan.get("ending"):
        is_due = time.time() >= loan.get("resume", 0) or clock.steady() >= loan.get("resume_steady", math.inf)
        return Cause("the node, to finish an earlier attempt") if is_due else None
    if _is_out_of_time(book):
        if loan.get("cut") and loan["deadline"] == loan["ends"]:
            return Cause(f"the node, because its owner {loan['cut']}", "terms")
        if loan.get("floating") or (loan.get("fuse") and loan["deadline"] != loan["ends"]):
            return Cause("the node, because bringup stopped renewing its deadline", "operator-lost")
        return Cause("the node, at the end of the lease", "expired")
    trouble = loan.get("trouble")
    if trouble and now >= trouble["until"]:
        return Cause(f"the node, because {trouble['what']}", trouble["kind"])
    return None


def _is_out_of_time(book: ledger.Ledger) -> bool:
    return book.loan["deadline"] is not None and lease.now(book.loan) >= book.loan["deadline"]


def tick() -> undo.Outcome | None:
    """The outcome, if it was time to give the node back."""
    seen = ledger.read()
    # Checks can be slow, so they run before the lock is taken; what they mean is decided under it.
    trouble = _failing_watches(seen) if seen and not seen.loan.get("ending") and not _is_out_of_time(seen) else []
    idle = use.idle_for() if seen and _is_left_to_serve(seen) else None
    with ledger.locked() as book:
        if book is None:
            undo.finish_closing()
            return None
        ledger.mend(book)
        if not book.loan.get("ending") and book.loan["boot_id"] == system.boot_id():
            _note_step(book)
            _note_trouble(book, trouble)
            _note_terms(book)
        lease.show(book)
        unused = (
            idle and _is_left_to_serve(book) and f"the node, because nobody used the server for {durations.text(idle)}"
        )
        if cause := overdue(book) or (Cause(unused, "idle") if unused else None):
            return undo.undo_held(book, ledger.PHASES, None, cause)
        if not book.loan.get("ending"):
            quiet.keep_quiet(book)
            if notify.tell(book):
                book.save_progress()
    return None


def _is_left_to_serve(book: ledger.Ledger) -> bool:
    """A bringup or a sweep that is between two starts has the fuse lit."""
    is_over = book.loan.get("ending") or book.loan["boot_id"] != system.boot_id()
    is_watched = any(each["step"] == "serve" and each["name"].endswith(use.FILES) for each in book.pending())
    return is_watched and not is_over and bool(book.loan.get("attended") or not book.loan.get("fuse"))


def _note_terms(book: ledger.Ledger) -> None:
    """The owner may change them at any time."""
    before = book.loan.get("ends")
    terms.apply(book.loan)
    if book.loan.get("ends") != before:
        book.note(f"its owner {book.loan['cut']}; it is held {lease.until(book.loan['deadline'])}")
        book.save_progress()


def _failing_watches(book: ledger.Ledger) -> list[tuple[Entry, str]]:
    watches = [entry for entry in book.pending() if entry["kind"] == "watch" and "check" in entry]
    if not watches or book.loan["boot_id"] != system.boot_id():
        return []
    with ThreadPoolExecutor(min(len(watches), 32)) as pool:
        problems = pool.map(lambda entry: checks.problem(entry["check"]), watches)
        return [(entry, problem) for entry, problem in zip(watches, problems) if problem]


def _note_step(book: ledger.Ledger) -> None:
    """A step forward is left out, so that one that is soon corrected does not shorten the loan."""
    moved = lease.step(book.loan)
    if moved < 0 or "booted" not in book.loan:
        lease.follow_clock(book.loan)
        if moved:
            book.note(f"its clock was set back by {-moved} s; it is held {lease.until(book.loan['deadline'])}")
        book.save_progress()


def _note_trouble(book: ledger.Ledger, failing: list[tuple[Entry, str]]) -> None:
    """The grace period runs for as long as any watch fails."""
    failing = [(entry, problem) for entry, problem in failing if entry in book.pending()]
    if failing and not book.loan.get("trouble"):
        entry, problem = failing[0]
        lease.follow_clock(book.loan)
        what, until = f"{entry['name']} was lost ({problem})", round(time.time()) + entry["grace"]
        book.loan["trouble"] = {"kind": entry["event"], "what": what, "grace": entry["grace"], "until": until}
        book.note(what)
    elif not failing and book.loan.pop("trouble", {}):
        book.note("all is well again")
    else:
        return
    book.save_progress()
