"""The files that building an environment put in it, by the lists that its installers left there."""

from __future__ import annotations

import csv
import os
import stat
from contextlib import suppress
from pathlib import Path

from .. import files

_BOOKKEEPING = ("conda-meta/history", ".lock")


class Installed:
    def __init__(self, prefix: str, origin: str) -> None:
        """Only packages whose address has `origin` in it count: someone else may have installed more."""
        self.sizes: dict[str, int | None] = {}
        self.lists: set[str] = set()
        for file in Path(prefix, "conda-meta").glob("*.json"):
            with suppress(OSError, LookupError, TypeError, ValueError):
                if origin in (package := files.read_json(str(file)))["url"]:
                    self.sizes.update((f"{prefix}/{name}", None) for name in package["files"])
                    self.lists.add(str(file))
        for file in Path(prefix).glob("lib/python*/site-packages/*.dist-info/direct_url.json"):
            with suppress(OSError, LookupError, TypeError, ValueError, csv.Error):
                # lib/python3.1 is a link to lib/python3.12.
                if not file.parents[2].is_symlink() and origin in files.read_json(str(file))["url"]:
                    self._add_wheel(file.with_name("RECORD"))
                    self.lists |= {str(file), str(file.with_name("RECORD"))}
        self.sizes.update(dict.fromkeys([*self.lists, *(f"{prefix}/{name}" for name in _BOOKKEEPING)]))
        self.folders = {prefix}
        for path in self.sizes:
            while (path := os.path.dirname(path)) not in self.folders:
                self.folders.add(path)

    def _add_wheel(self, record: Path) -> None:
        top = str(record.parents[1])
        with open(record, encoding="utf-8", newline="") as rows:
            for name, _, size in csv.reader(rows):
                self.sizes[os.path.normpath(f"{top}/{name}")] = int(size) if size else None

    def has(self, path: str, status: os.stat_result, built_ns: int) -> bool:
        """A file that someone has edited is theirs. Two wheels may list one file, so its size alone does not say."""
        folder, name = os.path.split(path)
        if stat.S_ISDIR(status.st_mode):
            if path in self.folders or name == "__pycache__":
                return True
            return all(stat.S_ISDIR(each.st_mode) for _, each in files.walk(path))
        if path in self.sizes:
            return self.sizes[path] in (None, status.st_size) or status.st_mtime_ns <= built_ns
        if folder.endswith("/__pycache__") and name.endswith(".pyc"):
            return f"{os.path.dirname(folder)}/{name.rpartition('.cpython-')[0]}.py" in self.sizes
        return False
