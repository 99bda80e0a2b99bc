"""Whether a node is still as the last bringup left it, so that the same bringup again would have nothing to do."""

from __future__ import annotations

import os
from contextlib import suppress

from .. import files, layout, system
from ..ledger import ledger
from ..records import Entry
from . import use


def note(inputs: str) -> None:
    """`inputs` is the controller's fingerprint of what it was asked for."""
    if book := ledger.read():
        with suppress(OSError):  # The next bringup then goes through its steps.
            files.write_json(f"{book.folder}/settled.json", {"inputs": inputs, "state": _state(book)}, 0o600)


def inputs() -> str | None:
    """Those that were noted, if nothing that the loan has changed has been touched since."""
    with suppress(OSError, LookupError, TypeError, ValueError):
        if book := ledger.read():
            noted = files.read_json(f"{book.folder}/settled.json")
            return str(noted["inputs"]) if noted["state"] == _state(book) else None
    return None


def _state(book: ledger.Ledger) -> str:
    return files.fingerprint([[entry["number"], entry["name"], _now(entry)] for entry in book.pending()])


def _now(entry: Entry) -> object:
    kind, name = entry["kind"], entry["name"]
    if kind == "unit":
        return system.unit(name, "InvocationID", user=entry.get("user"))
    if kind == "mount":
        return os.statvfs(name).f_blocks
    if kind == "watch":
        return [entry.get("check"), entry.get("grace")]
    # The timer rewrites the owner's notice, and what it has seen of the server's use.
    if name.startswith("/") and entry["phase"] != "release" and name.removeprefix(layout.RUN) not in use.FILES:
        return files.stamp(name) if os.path.isfile(name) else os.path.lexists(name)
    return None
