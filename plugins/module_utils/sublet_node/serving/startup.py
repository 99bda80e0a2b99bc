"""Watches one of our units start, and quotes it if it dies."""

from __future__ import annotations

import socket
import time
from collections.abc import Sequence

from .. import system
from ..records import Json
from . import failures, logs

LAST_LINES = 4


def _knock(address: str) -> OSError | None:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host, int(port)), timeout=2).close()
    except OSError as error:
        return error
    return None


def last_words(unit: str, log: str) -> str:
    """Its first exception, or else its last lines: a program's very last is often only a farewell."""
    if found := logs.first_exception(lines := logs.since_start(log)):
        return found[1]
    if lines:
        return " / ".join(line[:300] for line in lines[-LAST_LINES:])
    return f"it logged nothing, and its exit status was {system.unit(unit, 'ExecMainStatus').get('ExecMainStatus')}"


def diagnosed(unit: str, log: str, causes: Sequence[Json]) -> tuple[str, str]:
    """Its last words, and the fix for the first of these causes that its log or systemd knows of."""
    words, lines = last_words(unit, log), logs.since_start(log)
    lines.append(f"Result={system.unit(unit, 'Result').get('Result')}")
    for cause in causes:
        for line in lines:
            if cause["line"] in line and not failures.is_harmless(line, line.find(cause["line"])):
                return words if cause["line"] in words else f"{words} ({line[:300]})", cause["fix"]
    return words, ""


def watch(unit: str, address: str, within: float, needs: str | None = None) -> str:
    """`listening`, `dead` or `slow`; or `alone`, as soon as nothing listens at the address that it `needs`."""
    deadline = time.monotonic() + within
    while system.is_running(unit):
        if not _knock(address):
            return "listening"
        if needs and isinstance(_knock(needs), ConnectionRefusedError):
            return "alone"
        if time.monotonic() >= deadline:
            return "slow"
        time.sleep(0.25)
    return "dead"


def await_line(unit: str, log: str, line: str, within: float) -> None:
    """Or the unit's end."""
    deadline = time.monotonic() + within
    while line not in logs.since_start(log) and system.is_running(unit) and time.monotonic() < deadline:
        time.sleep(0.2)
