"""Hashes large files without pushing anyone else's data out of the page cache."""

from __future__ import annotations

import hashlib
import io
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .. import reading

BLOCK = 1 << 20
DROP_EVERY = 16 << 20


def drop(descriptor: int, up_to: int = 0) -> None:
    """From the page cache; by default the whole file."""
    if hasattr(os, "posix_fadvise"):  # macOS has none.
        os.posix_fadvise(descriptor, 0, up_to, os.POSIX_FADV_DONTNEED)


class Uncached(io.FileIO):
    """A file whose pages are dropped behind its reader."""

    _undropped = 0

    def __init__(self, file: Any, mode: str = "r", closefd: bool = True, opener: Any = reading.regular) -> None:
        super().__init__(file, mode, closefd, opener)

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        self._undropped += count
        if self._undropped >= DROP_EVERY:
            self._undropped = 0
            drop(self.fileno(), self.tell())
        return count

    def close(self) -> None:
        if not self.closed:
            drop(self.fileno())
        super().close()


def sha256(path: str, from_disk: bool = False, advance: Callable[[int], None] = lambda _: None) -> str:
    """With `from_disk`, never from a copy in memory, which may be sound while the disk's is not."""
    digest, buffer = hashlib.sha256(), memoryview(bytearray(BLOCK))
    with Uncached(path) as stream:
        if from_disk:
            with suppress(OSError):  # A read-only filesystem may refuse, and has nothing to write.
                os.fsync(stream.fileno())  # Only clean pages can be dropped.
            drop(stream.fileno())
        while count := stream.readinto(buffer):
            digest.update(buffer[:count])
            advance(count)
    return digest.hexdigest()


def git_blob(path: str) -> str:
    """The only hash that the hub gives for a small file."""
    digest = hashlib.sha1(b"blob %d\0" % os.path.getsize(path))
    with reading.opened(path) as stream:
        while block := stream.read(BLOCK):
            digest.update(block)
    return digest.hexdigest()


def listing(hashes: dict[str, str]) -> bytes:
    """For sha256sum -c, which marks a line whose name needed escaping."""
    lines = []
    for name, sha256 in hashes.items():
        escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
        lines.append("\\" * (escaped != name) + f"{sha256}  {escaped}\n")
    return os.fsencode("".join(lines))
