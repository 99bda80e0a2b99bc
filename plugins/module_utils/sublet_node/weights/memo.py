"""The hash and stamp that each file of a folder had at its last check."""

from __future__ import annotations

import hashlib
import os
import threading
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from .. import files
from . import hashing
from .meter import Meter

# More than the cores of a small machine, so that hashing goes on while others wait for the disk.
STREAMS = 8
SAVE_EVERY = 1.0


class Memo:
    def __init__(self, folder: str, path: str, dry_run: bool = False) -> None:
        self.folder, self.path, self.dry_run = folder, path, dry_run
        self.known: dict[str, Any] = {}
        with suppress(OSError, TypeError, ValueError):
            self.known = {name: list(each) for name, each in dict(files.read_json(path)).items()}
        self.read: list[str] = []  # hashed now, and not trusted from an earlier check
        self._lock, self._saved_at, self._unsaved = threading.Lock(), time.monotonic(), False

    def hashes(self, names: Collection[str], meter: Meter, deep: bool = False) -> dict[str, str | OSError]:
        """A file is read only if it has changed since its last check, or if `deep`."""
        found: dict[str, str | OSError] = {}
        due = {}
        for name in names:
            try:
                stamp = files.stamp(f"{self.folder}/{name}")
                if deep or not self.has(name, stamp):
                    due[name] = stamp
                else:
                    found[name] = self.known[name][0]
            except OSError as error:
                found[name] = error
        meter.expect(sum(stamp[0] for stamp in due.values()))

        def one(name: str) -> str | OSError:
            try:
                sha256 = hashing.sha256(f"{self.folder}/{name}", deep, meter.advance)
            except OSError as error:
                self.note(name, "", [])
                return error
            self.note(name, sha256, due[name])
            self.read.append(name)
            return sha256

        pool = ThreadPoolExecutor(STREAMS)
        try:
            return {**found, **dict(zip(due, pool.map(one, due)))}
        finally:  # An interrupted run keeps what it has hashed.
            pool.shutdown(wait=False, cancel_futures=True)
            self.save()

    def has(self, name: str, stamp: list[int]) -> bool:
        """Whether it knows the hash of that file as it is now."""
        return bool(self.known.get(name, [])[1:] == stamp)

    def note(self, name: str, sha256: str, stamp: list[int]) -> None:
        with self._lock:
            self.known[name], self._unsaved = [sha256, *stamp], True
        if time.monotonic() - self._saved_at >= SAVE_EVERY:
            self.save()

    def save(self) -> None:
        """One that cannot be saved costs a second reading, and no more."""
        with self._lock, suppress(OSError):
            if self._unsaved and not self.dry_run:
                os.makedirs(os.path.dirname(self.path), exist_ok=True)
                files.write_json(self.path, self.known, 0o644)
            self._saved_at, self._unsaved = time.monotonic(), False


class InPassing:
    """Hashes one of a memo's files as others read it, so that the disk gives each byte once."""

    def __init__(self, memo: Memo, name: str) -> None:
        self.memo, self.name, self.stamp = memo, name, files.stamp(f"{memo.folder}/{name}")
        self.digest, self.hashed, self._lock = hashlib.sha256(), 0, threading.Lock()
        self.is_due = not memo.has(name, self.stamp)

    def read(self, descriptor: int, offset: int, count: int) -> None:
        """Those bytes are about to be sent. A file that is resumed past what has been hashed is left for `hashes`."""
        with self._lock:
            if not self.is_due or offset > self.hashed:
                return
            end, block = min(offset + count, self.stamp[0]), memoryview(bytearray(hashing.BLOCK))
            while self.hashed < end and (got := os.preadv(descriptor, [block[: end - self.hashed]], self.hashed)):
                self.digest.update(block[:got])
                self.hashed += got
            if self.hashed == self.stamp[0]:
                self.is_due = False
                self.memo.note(self.name, self.digest.hexdigest(), self.stamp)
                if self.hashed > hashing.BLOCK:  # The job may be stopped as soon as the last bytes have arrived.
                    self.memo.save()
