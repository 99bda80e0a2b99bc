"""Who else is in a loan, so that a command that does not reach one of them can say so.

A loan's `members` maps each name to its machine's identity, and `member` is this node's name there.
Beside the ledger, members.json keeps what commands have learnt: that one is back, or when one that was missed is due.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

from .. import clock, files, layout, system
from ..findings import Finding, Refusal
from ..ledger import ledger
from ..records import Json, Loan
from . import lease

RETURNED, MISSED, LENT = "returned", "missed", "lent"
# Nodes are told a deadline one after another, and need a moment to act on it.
MARGIN = 60
# How long after our own return a member with no deadline is still asked for.
MEMORY = 7 * 86400
PAST_LOANS = 5
# An earlier release kept no list, but named its watches on Ray for the members.
_PEER = "Ray on "


def identity() -> str:
    return files.fingerprint([os.uname().nodename, (files.content("/etc/machine-id") or b"").hex()])


def _of(book: ledger.Ledger) -> tuple[Json, str | None]:
    peers = {
        entry["name"].removeprefix(_PEER): entry["check"]
        for entry in book.entries
        if entry.get("event") == "peer-lost" and entry["name"].startswith(_PEER)
    }
    own = next((name for name, check in peers.items() if "unit" in check), None)
    return {**dict.fromkeys(peers), **book.loan.get("members", {})}, own or book.loan.get("member")


def _notes(book: ledger.Ledger) -> Json:
    with suppress(OSError, TypeError, ValueError):
        return dict(files.read_json(f"{book.folder}/members.json"))
    return {}


def _books() -> Iterator[ledger.Ledger]:
    past = sorted((path.name for path in Path(layout.LEDGER).glob("[0-9]*")), reverse=True)
    for name in ("open", "closing", *past[:PAST_LOANS]):
        with suppress(Refusal):  # A past loan never stands in the way.
            if book := ledger.read(name):
                yield book


def _is_open(book: ledger.Ledger) -> bool:
    return book.folder == f"{layout.LEDGER}/open"


def _term(book: ledger.Ledger) -> Loan:
    """The end of the lease, as `lease.now` counts it."""
    loan = book.loan
    return {"ends": loan.get("ends", loan["deadline"]), "boot_id": loan["boot_id"], "booted": loan.get("booted")}


def report(inventory: str) -> Json:
    """This node's loans, and for each the members that may still be lent."""
    loans = {}
    for number, book in enumerate(_books()):
        (members, own), notes, awaited = _of(book), _notes(book), {}
        # Once a loan is over here, another inventory is another fleet's, unless it has missed a member of that loan.
        is_ours = _is_open(book) or book.loan.get("inventory") == inventory
        for name, machine in members.items():
            noted = notes.get(name)
            if name == own or noted == RETURNED or not (is_ours or (noted and number == 0)):
                continue
            term = cast(Loan, noted) if isinstance(noted, dict) else _term(book)
            left = None if term["ends"] is None else term["ends"] - lease.now(term)
            if left is None:
                last = book.events[-1]["at"] if book.events else 0
                is_due = not _is_open(book) and lease.now(book.loan) > last + MEMORY
            else:
                is_due = left < -MARGIN and (bool(noted) or not _is_open(book))
            if not is_due:
                until = None if left is None else round(time.time() + left)
                awaited[name] = {"machine": machine, "until": until, "missed": bool(noted)}
        returned = [name for name, noted in notes.items() if noted == RETURNED]
        loans[book.loan["id"]] = {"member": own, "open": _is_open(book), "awaited": awaited, "returned": returned}
    return {"identity": identity(), "loans": loans}


def note(news: dict[str, dict[str, str]]) -> None:
    """By loan and member. It takes no lock, so that status never waits; a note that is lost is made again."""
    for book in (each for each in _books() if each.loan["id"] in news):
        notes = _notes(book)
        for name, state in news[book.loan["id"]].items():
            if state == LENT:
                notes.pop(name, None)
            elif state == RETURNED:
                notes[name] = RETURNED
            else:  # It keeps the end that it has now, whatever becomes of ours.
                term = _term(book)
                if term["booted"] is None and term["boot_id"] == system.boot_id():
                    term["booted"] = clock.booted()
                notes.setdefault(name, term)
        with suppress(OSError):
            before = os.stat(book.folder)
            files.write_json(f"{book.folder}/members.json", notes, 0o600)
            os.utime(book.folder, ns=(before.st_atime_ns, before.st_mtime_ns))  # Closed loans are listed by it.


def _state(loan: str, name: str, machine: str | None, reports: Json) -> str:
    """A node that was renamed is known by its ledger, and a name that was given to another machine is not taken in."""
    for node, found in reports.items():
        held = found["loans"].get(loan)
        if held and (held["member"] or node) == name:
            return LENT if held["open"] else RETURNED
    if any(name in found["loans"].get(loan, {}).get("returned", []) for found in reports.values()):
        return RETURNED
    if name in reports and machine in (None, reports[name]["identity"]):
        # It has no record of the loan. While that is open, it may yet be taken.
        return LENT if any(found["loans"].get(loan, {}).get("open") for found in reports.values()) else RETURNED
    return MISSED


def account_for(node: str, reports: Json, in_play: Collection[str]) -> tuple[list[Finding], Json]:
    """On the controller, from every node's report: the members that `node` misses, and what it should note."""
    findings: list[Finding] = []
    news: Json = {}
    for loan, held in reports[node]["loans"].items():
        for name, awaited in held["awaited"].items():
            state = _state(loan, name, awaited["machine"], reports)
            if state == RETURNED or (state == MISSED) != awaited["missed"]:
                news.setdefault(loan, {})[name] = state
            # One that is in the play and did not report has a finding of its own.
            if state == MISSED and (name in reports or name not in in_play):
                views = (found["loans"].get(loan, {}).get("awaited", {}).get(name) for found in reports.values())
                findings.append(_missing(loan, name, next(filter(None, views))["until"], name in reports))
    return findings, news


def _missing(loan: str, name: str, until: int | None, is_another: bool) -> Finding:
    why = "the inventory gives its name to another machine" if is_another else "the inventory or --limit leaves it out"
    when = f"It gives itself back by {system.clock(until)}" if until else "It has no deadline, so it may stay lent"
    fix = (
        f"Put {name} back in the inventory and run this command again, without --limit. "
        f"On the node, sudo {layout.COMMAND} give-back ends its loan."
    )
    message = f"{name} is in loan {loan}, but {why}, so its state is unknown and its residents may be down. {when}"
    return Finding("member-missing", message, fix, name)
