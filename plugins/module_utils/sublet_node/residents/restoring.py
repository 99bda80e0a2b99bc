"""Brings the residents back: each after what it needs, then a second look once they have had time to settle."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from .. import system
from ..ledger import checks, kinds, ledger
from ..records import Entry
from . import containers, scripts

# In one undo. The timer makes another attempt at each tick.
TRIES = 3
# For residents that a release without these settings has stopped.
SETTLE_SECONDS, BOOT_WAIT_SECONDS = 15, 60
# Starts are made in order, but one that is slow holds up only those that need it.
_HEAD_START = 0.5
_PAUSE = 1.0


@dataclass
class Part:
    """A unit, a container or a script, and what became of it."""

    start: Entry
    check: Entry | None
    refusal: Exception | None = None  # why it was not started
    problem: str | None = None  # what is wrong since
    is_down: bool = False
    tries: int = 0
    instance: str = ""
    well_since: float = 0
    started: threading.Event = field(default_factory=threading.Event)
    well: threading.Event = field(default_factory=threading.Event)

    @property
    def is_watched(self) -> bool:
        return bool(self.check and not self.is_down and not self.refusal and not self.start.get("restless"))

    @property
    def is_worth_another_try(self) -> bool:
        return self.is_down and self.tries < TRIES and not self.start.get("restless")


def reopen_dependents(book: ledger.Ledger) -> None:
    """One that came back in an earlier attempt may have given up since, for want of what is still down."""
    latest = {kinds.key(entry): entry for entry in book.entries if entry["phase"] == "residents"}
    down = {kinds.label(each) for each in book.pending() if kinds.starts_resident(each) and "detail" in each}
    for entry in reversed(latest.values()):
        if entry["status"] == "done" and (down & set(entry.get("needs", {})) or (down and entry.get("fell"))):
            down.add(kinds.label(entry))
            for each in filter(None, (entry, latest.get(_check_key(entry)))):
                each["status"] = "open"


def _check_key(start: Entry) -> tuple[str, str, str]:
    return "residents", "check", kinds.key(start)[2]


def parts_of(due: Sequence[Entry]) -> list[Part]:
    """In the order of starting. What fell beside the residents comes after all of them."""
    by_key = {kinds.key(entry): entry for entry in due}
    starts = sorted(filter(kinds.starts_resident, due), key=lambda entry: "fell" in entry)
    return [Part(start, by_key.get(_check_key(start))) for start in starts]


def bring_back(book: ledger.Ledger, parts: Sequence[Part]) -> None:
    settle = max((part.start.get("settle", SETTLE_SECONDS) for part in parts), default=0)
    due = list(parts)
    while due:
        _start_together(book, due)
        _look_again(parts, settle)
        if due := [part for part in parts if part.is_worth_another_try]:
            time.sleep(min(settle, _PAUSE))


def _start_together(book: ledger.Ledger, due: Sequence[Part]) -> None:
    threads = []
    for number, part in enumerate(due):
        part.started.clear()
        part.well.clear()
        # Only earlier ones are waited for, so no two can wait for each other.
        needs, awaited = part.start.get("needs", {}), []
        for other in due[:number]:
            is_cause = "fell" in part.start and "fell" not in other.start
            if how := "well" if is_cause else needs.get(kinds.label(other.start)):
                awaited.append(other.well if how == "well" else other.started)
        threads.append(threading.Thread(target=_bring_back_one, args=(book, part, awaited)))
        threads[-1].start()
        part.started.wait(_HEAD_START)
    for thread in threads:
        thread.join()


def _bring_back_one(book: ledger.Ledger, part: Part, awaited: Sequence[threading.Event]) -> None:
    """If what it needs has failed, it is started all the same."""
    part.tries, part.refusal, part.problem, part.is_down = part.tries + 1, None, None, False
    try:
        for event in awaited:
            event.wait()
        if _is_script(part) and book.loan["boot_id"] != system.boot_id() and "launched" not in part.start:
            scripts.await_other_starters(part.start, part.start.get("boot_wait", BOOT_WAIT_SECONDS))
        kinds.undo(part.start, book.backups)
        part.start["at"] = round(time.time())
        part.started.set()
        if part.check:
            _await_check(part, part.check)
    except Exception as error:  # Whatever is wrong with this one, the others must still come back.
        part.refusal, part.is_down = error, not isinstance(error, kinds.LeftAlone)
    finally:
        part.started.set()
        part.well.set()


def _is_script(part: Part) -> bool:
    return bool(part.start.get("launches") and "unless" in part.start)


def _await_check(part: Part, check: Entry) -> None:
    within = check["timeout"]
    if not _is_script(part):
        part.problem = checks.problem(check["check"], 0 if check.get("excused") else within)
    else:
        deadline = time.monotonic() + within
        while (problem := _problem_now(part, check)) and time.monotonic() < deadline:
            if scripts.has_died(part.start) or (check.get("excused") and scripts.is_up(part.start)):
                break
            time.sleep(0.25)
        part.problem = problem
    part.is_down = bool(part.problem) and _has_died(part, check)
    part.instance, part.well_since, check["at"] = _instance(part, check), time.monotonic(), round(time.time())


def _problem_now(part: Part, check: Entry) -> str | None:
    if _is_script(part) and "running" in check["check"] and not scripts.is_up(part.start):
        return "it is not running"
    return checks.problem(check["check"], 0)


def _has_died(part: Part, check: Entry) -> bool:
    if _is_script(part):
        return scripts.has_died(part.start, is_overdue=True)
    return checks.has_died(check["check"]) or bool(part.problem and checks.awaits_restart(check["check"]))


def _instance(part: Part, check: Entry) -> str:
    """Changes when its manager restarts it, which would otherwise hide that it keeps dying."""
    start = part.start
    if start["kind"] == "unit" and not check["check"].get("may_finish"):
        return system.unit(start["name"], "InvocationID", user=start.get("user")).get("InvocationID", "")
    with suppress(OSError):
        if start["kind"] == "container":
            found = containers.inspect(start["engine"], start.get("user"), [start["name"]])
            return "".join(each.started for each in found if each.running)
    return part.instance


def _look_again(parts: Sequence[Part], settle: float) -> None:
    """Returns early if one is down and can be tried again."""
    while not any(part.is_worth_another_try for part in parts):
        watched = [(part, part.check) for part in parts if part.check and part.is_watched]
        left = max((part.well_since + settle - time.monotonic() for part, _ in watched), default=0)
        time.sleep(max(0, min(left, 2 * _PAUSE)))
        is_last = left <= 2 * _PAUSE
        threads = [threading.Thread(target=_look_at, args=(*each, is_last)) for each in watched]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if is_last:
            return


def _look_at(part: Part, check: Entry, thoroughly: bool) -> None:
    try:
        if thoroughly:  # One slow answer, from a resident that was well, is no failure.
            problem = _problem_now(part, check)
            part.problem = problem and (problem if part.problem else _problem_now(part, check))
        if _has_died(part, check):
            part.is_down, part.problem = True, part.problem or "it started, and then stopped"
        elif _instance(part, check) != part.instance:
            part.is_down, part.problem = True, "it keeps restarting"
    except Exception as error:  # What could not be seen is not called well.
        part.problem = f"it could not be checked: {error}"
