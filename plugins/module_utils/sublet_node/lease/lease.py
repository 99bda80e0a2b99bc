"""Taking the node, and its deadline. Times are by the node's own clock, so a controller with another does no harm.

`ends` is the end of the lease. While a loan is `floating`, each renewal moves that on, and the known answer fixes it.
A lit `fuse` keeps the `deadline`, which is what the timer heeds, no more than that many seconds ahead.

These are times of day, and `booted` says how the clock was set when they were written. With the time since the boot,
which nobody can set, that tells what time it would be had the clock been left alone. The later of the two counts.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any, cast

from .. import clock, layout, system
from ..findings import Finding, Refusal, refusal
from ..ledger import ledger, undo
from ..records import Loan
from . import notice, notify, terms

# However short the lease, a renewal must be able to arrive in time.
SHORTEST_RENEWAL = 60
# A smaller difference in `booted` is rounding.
SMALLEST_STEP = 2


def step(loan: Loan) -> int:
    """By how many seconds the clock has been set forward, or back, since the loan's times were written."""
    if (booted := loan.get("booted")) is None or loan["boot_id"] != system.boot_id():
        return 0
    moved = clock.booted() - booted
    return moved if abs(moved) >= SMALLEST_STEP else 0


def now(loan: Loan) -> float:
    """The time to compare the loan's times with."""
    return time.time() - min(step(loan), 0)


def follow_clock(loan: Loan) -> None:
    """Restates the loan's times by the clock as it is set now. No step puts one off."""
    moved = step(loan)
    if moved < 0:
        for key in ("ends", "deadline"):
            if key in loan and (moment := loan[key]) is not None:
                loan[key] = moment + moved
        if trouble := loan.get("trouble"):
            loan["trouble"] = {**trouble, "until": trouble["until"] + moved}
    if moved or "booted" not in loan:
        loan["booted"] = clock.booted()


def summary(book: ledger.Ledger) -> Loan:
    """For people to read, so by the clock as it is set now."""
    loan: Loan = book.summary()
    follow_clock(loan)
    return loan


def _after(seconds: int | None) -> int | None:
    return None if seconds is None else round(time.time()) + seconds


def until(deadline: float | None) -> str:
    return f"until {system.clock(deadline)}" if deadline else "until teardown"


def held_by_another(loan: Loan, node: str = "") -> Finding:
    holder = f"{loan['operator']} holds this node for trial {loan['trial']} {until(loan['deadline'])}"
    return Finding("loan-held", f"{holder} (loan {loan['id']})", "Wait, or end it with invoke trial.teardown.", node)


def take(
    loan: Loan, seconds: int | None, floating: bool, node: Callable[[], dict[str, Any]], arm: Callable[[], bool]
) -> bool:
    """Opens the ledger and arms the timer as one act: a controller that died between the two would leave a loan
    that never ends. False if this very loan is open and armed already, and for this trial."""
    ledger.make_folder()
    with ledger.locked() as held:
        if held and held.loan["id"] != loan["id"]:
            raise Refusal(held_by_another(summary(held)))
        if held:
            held.refuse_if_ending()
            terms.require({**held.loan, "gpus": loan.get("gpus", [])})
            changed = carry_on(held, arm, loan) | _switch(held, loan)
            show(held)
            return changed
        if unfinished := undo.finish_closing():
            raise Refusal(*unfinished)
        if os.path.exists(f"{layout.LEDGER}/{loan['id']}"):
            left = f"This node has left loan {loan['id']}, which others still hold"
            raise refusal("loan-held", left, "Run invoke trial.teardown, then bring the trial up again.")
        terms.require(loan)
        loan = {**loan, "lease": seconds, "floating": floating, "ends": _after(seconds), "fuse": None}
        loan["booted"] = clock.booted()
        renew(loan)
        show(book := ledger.create(loan, node(), arm))
        if notify.tell(book):  # Before anything is stopped.
            book.save_progress()
    return True


def show(book: ledger.Ledger) -> None:
    """Under the lock."""
    notice.post(book, summary(book))


def _switch(book: ledger.Ledger, loan: Loan) -> bool:
    """Only its operator changes a loan's trial. Another's copy of the same trial is at another path."""
    trial = cast(Loan, {key: value for key, value in loan.items() if key in ("trial", "trial_file", "engine")})
    if loan["operator"] != book.loan["operator"] or trial.items() <= {"engine": "vllm", **book.loan}.items():
        return False
    which = "trial_file" if loan["trial"] == book.loan["trial"] else "trial"
    book.note(f"switched from trial {book.loan.get(which)} to trial {loan.get(which)}")
    book.loan.update(trial)
    book.save()
    return True


def carry_on(book: ledger.Ledger, arm: Callable[[], bool], fleet: Loan) -> bool:
    """Under the lock: arms an open loan's timer, and brings its record up to this release and `fleet`'s members."""
    armed, before = arm(), book.loan.copy()
    if "gpus" in fleet:
        book.loan["gpus"] = fleet["gpus"]
    if "members" in fleet:
        for key in ("member", "inventory"):
            if key in fleet:
                book.loan.setdefault(key, fleet[key])
        # A node that was renamed is in the loan already.
        known = before.get("members", {})
        new = {name: each for name, each in fleet["members"].items() if each is None or each not in known.values()}
        book.loan["members"] = {**new, **known}
    outdated = book.data["format"] < ledger.FORMAT
    if outdated:  # Only now has the node a command that reads this one.
        book.data["format"] = ledger.FORMAT
        for number, entry in enumerate(book.entries):
            entry["number"] = number
    if changed := outdated or book.loan != before:
        book.save()
    return armed or changed


def renew(loan: Loan) -> None:
    loan.setdefault("ends", loan.get("deadline"))
    if loan.get("floating") and loan["lease"] is not None:
        loan["ends"] = _after(max(loan["lease"], SHORTEST_RENEWAL))
    loan["deadline"] = min(filter(None, (loan["ends"], _after(loan.get("fuse")))), default=None)
    terms.apply(loan)


def renew_for_operator(loan: Loan) -> None:
    """A live bringup may be mending what the node has noticed, so the grace period starts again."""
    if (trouble := loan.get("trouble")) and not loan.get("attended"):
        afresh = round(time.time()) + max(trouble["grace"], SHORTEST_RENEWAL)
        loan["trouble"] = {**trouble, "until": max(trouble["until"], afresh)}
    renew(loan)


def set_fuse(loan: Loan, seconds: int | None) -> None:
    loan["fuse"] = seconds
    loan.pop("attended", None)
    renew(loan)


def start_counting(loan: Loan, fuse: int | None = None) -> None:
    """The server has given the known answer. With a `fuse`, a command is about to use it, and goes on renewing."""
    if loan.get("floating"):
        _set_end(loan, loan["lease"])
    set_fuse(loan, fuse)
    if fuse:
        loan["attended"] = True


def extend(loan: Loan, seconds: int | None) -> None:
    terms.require(loan)
    _set_end(loan, seconds)
    set_fuse(loan, None)


def _set_end(loan: Loan, seconds: int | None) -> None:
    loan.update({"ends": _after(seconds), "floating": False})
    loan.pop("cut", None)


def change(
    book: ledger.Ledger, how: Callable[[Loan], None], dry_run: bool, event: str | None = None, kind: str | None = None
) -> bool:
    """A reboot ends the loan anyway, so on a full disk the copy in memory is enough."""
    book.refuse_if_ending()
    follow_clock(book.loan)
    before = dict(book.loan)
    how(book.loan)
    changed = book.loan != before
    if changed and not dry_run:
        if event:
            book.note(f"{event}; it is held {until(book.loan['deadline'])}", kind)
        book.save_progress()
        show(book)
        if kind and notify.tell(book):
            book.save_progress()
    return changed
