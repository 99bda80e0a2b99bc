"""What others had in our folders before a loan, so that its audit needs no file times to tell what is new."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from functools import cache
from pathlib import Path

from .. import files, layout
from ..ledger import ledger
from ..machine import store


def _outline(path: str) -> str:
    """Names and sizes, which chmod, chown, a restored backup and the clock all leave alone."""
    return files.fingerprint(
        sorted((name, each.st_size * stat.S_ISREG(each.st_mode)) for name, each in files.walk(path))
    )


def note(store_path: str) -> None:
    """Once, and only before the loan has moved in: later, something new would pass for old."""
    with ledger.required() as book:
        path = f"{book.folder}/strangers.json"
        if all(entry["phase"] != "cleanup" for entry in book.entries) and not os.path.exists(path):
            found = [*store.examine(store_path)[1], *(name for name, _ in files.walk(layout.WORK))]
            files.write_json(path, {name: _outline(name) for name in found}, 0o600)


class Before:
    def __init__(self, book: ledger.Ledger, since_ns: int) -> None:
        self.since_ns, self.noted, self._outline = since_ns, None, cache(_outline)
        with suppress(OSError, TypeError, ValueError):
            self.noted = dict(files.read_json(f"{book.folder}/strangers.json"))

    def had(self, path: str) -> bool:
        if self.noted is not None:
            nearest = next((each for each in map(str, (path, *Path(path).parents)) if each in self.noted), None)
            return nearest is not None and self.noted[nearest] == self._outline(nearest)
        # An earlier release kept no note. The times decide only whether to mention what is known to be another's.
        return all(status.st_ctime_ns < self.since_ns for _, status in files.walk(path))
