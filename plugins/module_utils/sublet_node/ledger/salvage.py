"""Makes what it can of a ledger of which no copy is whole."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .. import files, layout, system
from ..lease import notice, timer
from ..machine import owners
from ..records import Entry, Loan
from . import kinds
from .ledger_file import FORMAT, Reading, is_loan


def piece_together(folder: str, readings: Sequence[Reading]) -> dict[str, Any]:
    """A ledger whose loan has `damage`, which says what is lost."""
    readings = sorted(readings, key=lambda each: each.serial)
    numbered = {number: entry for each in readings for number, entry in each.entries.items()}
    entries = [numbered[number] for number in sorted(numbered)]
    count = max((each.count or 0 for each in readings), default=0)
    loan = next((each.loan for each in reversed(readings) if each.loan), None)

    if count:
        lost = [f"{count - len(entries)} of its {count} entries"] if count > len(entries) else []
    else:
        lost = [f"any entries beyond the {len(entries)} that could be read"]
    lost += [] if loan else ["its deadline"]
    loan = loan or _as_taken(folder)
    if lost:
        loan["damage"] = f"lost: {' and '.join(lost)}"
        known = {kinds.key(each) for each in entries if each["status"] == "open"}
        guessed = [each | Entry(step="lease", before=None, status="open") for each in _last_resort(loan)]
        # Entries are undone latest first, and these should follow what is really known.
        entries = [each for each in guessed if kinds.key(each) not in known] + entries
    return {
        "format": FORMAT,
        "serial": max((each.serial for each in readings), default=0),
        "loan": loan,
        "entries": [{**entry, "number": number} for number, entry in enumerate(entries)],
        "events": max((each.events for each in readings), key=len, default=[]),
    }


def _as_taken(folder: str) -> Loan:
    with suppress(OSError, LookupError, TypeError, ValueError):
        loan: Loan = files.read_json(f"{folder}/start.json")["loan"]
        if is_loan(loan):
            return loan
    unknown: Loan = {"trial": "unknown", "trial_file": "", "operator": "someone", "opened": 0, "deadline": None}
    return {**unknown, "id": f"0-damaged-{os.stat(folder).st_ino}", "boot_id": system.boot_id(), "baseline": {}}


def _last_resort(loan: Loan) -> list[Entry]:
    """What is ours by its very name, and the units that were healthy when the loan began."""
    units = (layout.RAY_UNIT, *owners.server_units(), layout.BEACON_UNIT, layout.USE_UNIT)
    ours = [layout.RUN, *(f"{layout.VOLATILE_UNITS}/system/{unit}" for unit in units)]
    work: Entry = {"kind": "path", "phase": "cleanup", "name": layout.WORK}
    with suppress(OSError):  # What others have put there stays.
        work["owner"] = os.lstat(layout.WORK).st_uid
    drop_ins = glob.glob(f"{layout.VOLATILE_UNITS}/*/*.d/{layout.DROP_IN}*.conf")
    return [
        *timer.entries(),
        *notice.entries(),
        *(Entry(kind="unit", phase="stop", name=unit, state="stopped") for unit in units),
        *(Entry(kind="path", phase="files", name=path) for path in drop_ins),
        *(Entry(kind="path", phase="cleanup", name=path) for path in ours),
        work,
        *(
            Entry(kind="unit", phase="residents", name=each["unit"], user=each.get("user"), state="running")
            for each in loan["baseline"].get("residents", [])
            if each.get("unit") and each.get("state") == "healthy"
        ),
    ]
