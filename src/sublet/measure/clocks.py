"""Sets a node's clock against the controller's, as NTP does."""

import time
from collections.abc import Callable

TRIES = 4


def compare(read: Callable[[], str]) -> dict[str, float] | None:
    """The node read its clock somewhere within a round trip, so the shortest trip says most."""
    found = []
    for _ in range(TRIES):
        sent, said, back = time.time(), read(), time.time()
        try:
            theirs = float(said.split()[-1])  # A login script may print first.
        except (IndexError, ValueError):
            continue
        found.append({"ahead": round(theirs - (sent + back) / 2, 4), "within": round((back - sent) / 2, 4)})
    return min(found, key=lambda each: each["within"], default=None)
