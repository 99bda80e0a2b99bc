"""The ledger as bytes: JSON with one record to a line, so that most of a damaged file can still be read."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .. import files
from ..records import Entry, Loan

FORMAT = 3
PHASES = ("stop", "files", "residents", "cleanup", "release")
_STATUSES = ("open", "done", "left", "failed")
_LOAN: dict[str, Any] = {
    **dict.fromkeys(("id", "trial", "operator", "boot_id"), str),
    "baseline": dict,
    "deadline": (int, type(None)),
}

Record = dict[str, Any]


@dataclass
class Reading:
    """What could be read of one copy."""

    format: int = FORMAT
    serial: int = 0
    count: int | None = None
    loan: Loan | None = None
    entries: dict[int, Entry] = field(default_factory=dict)
    events: list[Record] = field(default_factory=list)
    whole: bool = False


def encode(data: Record) -> bytes:
    """The count comes first, so that a file that is cut short still says how much it has lost."""
    entries = data["entries"]
    if data["format"] > 1:
        entries = [{**entry, "sum": files.fingerprint(entry)} for entry in entries]
    head = json.dumps({"format": data["format"], "serial": data["serial"], "count": len(entries), "sum": _sum(data)})[
        :-1
    ]
    listed = [",\n".join(map(json.dumps, records)) for records in (entries, data["events"])]
    return '{},\n"loan": {},\n"entries": [\n{}\n],\n"events": [\n{}\n]}}\n'.format(
        head, json.dumps(data["loan"]), *listed
    ).encode()


def _sum(data: Record) -> str:
    """Of all but the entries, which have their own."""
    return files.fingerprint([data.get(key) for key in ("format", "serial", "loan", "events")])


def decode(raw: bytes) -> Reading:
    text = raw.decode(errors="replace")
    data: Any = None
    with suppress(ValueError):
        data = json.loads(text)
    if isinstance(data, dict) and type(data.get("format")) is int and data["format"] > FORMAT:
        return Reading(data["format"])

    numbers = {name: int(value) for name, value in re.findall(r'"(format|serial|count)": (\d{1,9})', text[:80])}
    reading = Reading(
        numbers["format"] if 0 < numbers.get("format", 0) < FORMAT else FORMAT,
        numbers.get("serial", 0),
        numbers.get("count"),
    )
    for record in _records(text):
        if is_loan(record):
            reading.loan = record
        elif _is_entry(record, reading.format):
            reading.entries[record.get("number", len(reading.entries))] = record
        elif _is_event(record):
            reading.events.append(record)
    if isinstance(data, dict) and isinstance(data.get("entries"), list):
        reading.count = max(reading.count or 0, len(data["entries"]))
        reading.whole = reading.loan is not None and len(reading.entries) == reading.count
        reading.whole &= data.get("sum", _sum(data)) == _sum(data)
    return reading


def _records(text: str) -> Iterator[Any]:
    """Every loan, entry and event that is still well formed, wherever it stands."""
    decoder, position = json.JSONDecoder(), 0
    while (position := text.find("{", position)) >= 0:
        with suppress(ValueError):
            record, end = decoder.raw_decode(text, position)
            if is_loan(record) or _is_event(record) or _looks_like_entry(record):
                yield record
                position = end - 1
        position += 1


def is_loan(record: Any) -> bool:
    typed = isinstance(record, dict) and all(isinstance(record.get(key, ...), kind) for key, kind in _LOAN.items())
    return typed and bool(re.fullmatch(r"\d[\w.-]*", record["id"]))


def _is_event(record: Record) -> bool:
    return type(record.get("at")) is int and isinstance(record.get("event"), str)


def _looks_like_entry(record: Record) -> bool:
    named = all(isinstance(record.get(key), str) for key in ("kind", "name", "step"))
    return named and record.get("phase") in PHASES and record.get("status") in _STATUSES


def _is_entry(record: Record, format: int) -> bool:
    """A flipped bit can leave good JSON that names another file, which root would then remove."""
    if not _looks_like_entry(record):
        return False
    written = record.pop("sum", None)
    return bool(written == files.fingerprint(record) or (written is None and format == 1))
