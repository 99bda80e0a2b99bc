"""Tells the owner's command what happened while nobody was watching."""

from __future__ import annotations

import socket
import time

from .. import system
from ..ledger import ledger

SECONDS = 30
# Before each attempt. After a reboot the network may not be up yet.
PAUSES = (0, 5, 20)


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
        for pause in PAUSES:
            time.sleep(pause)
            done = system.run(system.shell(command or ""), SECONDS, env=system.login_environment(None) | said)
            if done.returncode == 0:
                break
        event["told"] = done.returncode == 0
        if done.returncode:  # Its output may quote a secret URL.
            book.note(f"sublet_notify failed for {event['kind']}, with exit status {done.returncode}")
    return bool(untold)
