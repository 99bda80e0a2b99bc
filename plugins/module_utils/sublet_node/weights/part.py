"""A file on its way to a shelf. It is hashed as it grows, and stays out of the page cache."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import mmap
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import hashing

# Direct I/O needs aligned memory, offsets and lengths.
BLOCK, SECTOR = 4 << 20, 4096
FLUSH_EVERY = 64 << 20
_DIRECT = getattr(os, "O_DIRECT", 0)


def _new_block() -> memoryview:
    """Of huge pages where there are any: small ones are slow to fault in, and to pin for each write."""
    block = mmap.mmap(-1, BLOCK, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):
        block.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(block)


class Part:
    def __init__(self, path: str, size: int, advance: Callable[[int], None]) -> None:
        self.size, self.advance = size, advance
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        self.digest, self.hashed = hashlib.sha256(), 0
        self._block = _new_block()
        self._held = self._cached = 0  # in the block and not yet written; in the page cache
        self._direct, self._may_be_direct = False, bool(_DIRECT)

    def __enter__(self) -> Part:
        return self

    def __exit__(self, *_: Any) -> None:
        os.close(self.descriptor)

    @property
    def offset(self) -> int:
        """Of the next byte that it needs."""
        return self.hashed + self._held

    def catch_up(self, whole_blocks: bool) -> None:
        """Hashes what an earlier run, or an upload, has written."""
        end = min(os.fstat(self.descriptor).st_size, self.size)
        if whole_blocks and end < self.size:
            end -= end % BLOCK
        while count := os.preadv(self.descriptor, [self._block[: end - self.hashed]], self.hashed):
            self._took(count)

    def fill(self, stream: Any) -> None:
        """Until the file is whole, or the stream ends."""
        while wanted := min(BLOCK, self.size - self.hashed):
            while self._held < wanted:
                if not (count := stream.readinto(self._block[self._held : wanted])):
                    return
                self._held += count
            self._write(wanted)
            self._held = 0
            self._took(wanted)

    def finish(self) -> str:
        """Its hash, once it is on the disk."""
        os.ftruncate(self.descriptor, self.size)
        with suppress(PermissionError):  # Some network filesystems have no owners or modes.
            os.fchown(self.descriptor, os.geteuid(), os.getegid())
            os.fchmod(self.descriptor, 0o644)
        self._flush()
        return self.digest.hexdigest()

    def _took(self, count: int) -> None:
        self.digest.update(self._block[:count])
        self.hashed += count
        self._cached += 0 if self._direct else count
        if self._cached >= FLUSH_EVERY:
            self._flush()
        self.advance(count)

    def _flush(self) -> None:
        os.fsync(self.descriptor)
        hashing.drop(self.descriptor)
        self._cached = 0

    def _write(self, count: int) -> None:
        """A file's last block is padded, so that it too can be direct. `finish` cuts that off."""
        written, count = 0, min(count + -count % SECTOR, BLOCK)
        while written < count:
            try:
                self._set_direct(self._may_be_direct)
                written += os.pwrite(self.descriptor, self._block[written:count], self.hashed + written)
            except OSError as error:
                if error.errno != errno.EINVAL or not self._may_be_direct:
                    raise DiskError(error.errno, error.strerror) from error
                self._may_be_direct = False

    def _set_direct(self, direct: bool) -> None:
        if direct != self._direct:
            fcntl.fcntl(self.descriptor, fcntl.F_SETFL, _DIRECT * direct)
            self._direct = direct


class DiskError(OSError):
    """Ours, and not the source's, so asking again will not help."""
