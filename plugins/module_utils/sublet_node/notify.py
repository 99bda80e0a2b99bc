"""Tells the owner's command what happened while nobody was watching."""

from __future__ import annotations

import socket

from . import ledger, system

SECONDS = 30


def tell(book: ledger.Ledger) -> bool:
    """Each event that has a kind, once. Whether there was any."""
    command = book.loan.get("notify")
    untold = [event for event in book.events if command and event.get("kind") and "told" not in event]
    for event in untold:
        said = {
            "SUBLET_EVENT": event["kind"],
            "SUBLET_MESSAGE": event["event"].replace("\0", ""),
            "SUBLET_NODE": socket.gethostname(),
            "SUBLET_LOAN": book.loan["id"],
            "SUBLET_OPERATOR": book.loan["operator"],
        }
        done = system.run(system.shell(command or ""), SECONDS, env=system.login_environment(None) | said)
        event["told"] = done.returncode == 0
        if done.returncode:
            book.note(f"sublet_notify failed for {event['kind']}: {system.complaint(done)}")
    return bool(untold)
