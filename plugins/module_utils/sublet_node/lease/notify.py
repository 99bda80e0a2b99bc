"""Tells the owner what has happened to the loan: on the node's terminals, and through the owner's own command."""

from __future__ import annotations

import socket
import time

from .. import system
from ..ledger import ledger

SECONDS = 30
# Before each attempt. After a reboot the network may not be up yet.
PAUSES = (0, 5, 20)
# Nothing is wrong at these, so each gets one attempt, and holds up no deadline and no teardown.
ORDINARY = ("began", "extended", "ended")


def tell(book: ledger.Ledger) -> bool:
    """Each event that has a kind, once. Whether there was any."""
    untold = [event for event in book.events if event.get("kind") and "told" not in event]
    for event in untold:
        message = _message(book, event)
        system.run(["wall", f"sublet: {message}"], 5)
        event["told"] = bool(command := book.loan.get("notify"))
        if not command:
            continue
        said = {
            "SUBLET_EVENT": event["kind"],
            "SUBLET_MESSAGE": message,
            "SUBLET_NODE": socket.gethostname(),
            "SUBLET_LOAN": book.loan["id"],
            "SUBLET_OPERATOR": book.loan["operator"],
        }
        for pause in PAUSES[: 1 if event["kind"] in ORDINARY else None]:
            time.sleep(pause)
            done = system.run(system.shell(command), SECONDS, env=system.login_environment(None) | said)
            if done.returncode == 0:
                break
        event["told"] = done.returncode == 0
        if done.returncode:  # Its output may quote a secret URL.
            book.note(f"sublet_notify failed for {event['kind']}, with exit status {done.returncode}")
    return bool(untold)


def _message(book: ledger.Ledger, event: dict[str, str]) -> str:
    loan, said = book.loan, event["event"]
    if event["kind"] == "began":
        until = f"until {system.clock(ends)}" if (ends := loan.get("ends")) else "with no end set"
        said = f"lent to {loan['operator']} for trial {loan['trial']} {until}; sublet-node says more"
    return said.replace("\0", "")
