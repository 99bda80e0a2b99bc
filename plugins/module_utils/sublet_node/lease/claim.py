"""Which bringup is under way. It is noted on the head before step 1, so that of two only one goes on."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import Any

from .. import clock, files, layout, system
from ..findings import refusal
from ..ledger import ledger

Claim = dict[str, Any]

# A live bringup renews its claim at least once a minute.
LIFETIME = 150


def _path() -> str:
    return f"{layout.LEDGER}/claim.json"


def _seen() -> Claim:
    return {"seen": time.time(), "seen_steady": clock.steady(), "boot_id": system.boot_id()}


def current() -> Claim | None:
    with suppress(OSError, LookupError, TypeError, ValueError):
        claim: Claim = files.read_json(_path())
        # An earlier release noted only the time of day.
        is_steady = "seen_steady" in claim and claim["boot_id"] == system.boot_id()
        age = clock.steady() - claim["seen_steady"] if is_steady else time.time() - claim["seen"]
        if 0 <= age < LIFETIME:
            return {**claim, "seen": time.time() - age}
    return None


def make(claim: Claim) -> None:
    """`replaces` is the id of a claim whose process the controller knows to have ended."""
    with suppress(OSError):  # A full disk is for the steps to report.
        ledger.make_folder()
        with ledger.locked():
            held = current()
            if held and held["id"] not in (claim["id"], claim.get("replaces")):
                message = f"{held['operator']} is bringing up trial {held['trial']} on these nodes right now"
                lapses = system.clock(held["seen"] + LIFETIME)
                raise refusal("loan-held", message, f"Wait. If that command has died, try again after {lapses}.")
            files.write_json(_path(), {**claim, **_seen()}, 0o600)


def renew(id: str) -> None:
    """Also one that has lapsed, unless another has taken its place."""
    with suppress(OSError, LookupError, TypeError, ValueError), ledger.locked():
        if (held := files.read_json(_path()))["id"] == id:
            files.write_json(_path(), {**held, **_seen()}, 0o600)


def drop(id: str) -> None:
    with suppress(OSError), ledger.locked():
        if (held := current()) and held["id"] == id:
            os.unlink(_path())
