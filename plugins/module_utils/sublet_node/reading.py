"""Reads files that someone else made, which may be huge, or a pipe that never ends."""

from __future__ import annotations

import io
import os
import select
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO

PIPE_SECONDS = 600
_BLOCK = 1 << 20


class Unfit(OSError):
    """Not a file that can be read within its limit. `why` is in words that follow the file's name."""

    def __init__(self, path: str | os.PathLike[str], why: str) -> None:
        super().__init__(f"{path} {why}")
        self.why, self.strerror = why, f"it {why}"


def too_large(path: str | os.PathLike[str], most: int) -> Unfit:
    shift, unit = next(each for each in ((30, "GiB"), (20, "MiB"), (10, "KiB"), (0, "bytes")) if most >> each[0])
    return Unfit(path, f"is larger than the limit of {most / (1 << shift):g} {unit}")


def regular(path: str | os.PathLike[str], flags: int) -> int:
    """An `opener` for open(). Opening a pipe in the usual way would wait for a writer."""
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    mode = os.fstat(descriptor).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):  # open() has its own words for a folder.
        os.close(descriptor)
        raise Unfit(path, "is not a regular file")
    return descriptor


def opened(path: str | os.PathLike[str]) -> BinaryIO:
    return open(path, "rb", opener=regular)


def whole(path: str | os.PathLike[str], most: int) -> bytes:
    with opened(path) as stream:
        if os.fstat(stream.fileno()).st_size > most:
            raise too_large(path, most)
        # It may be growing, or under /proc, where sizes are 0.
        return _joined(path, iter(lambda: stream.read(_BLOCK), b""), most)


def file_or_pipe(path: str | os.PathLike[str], most: int, seconds: float = PIPE_SECONDS) -> bytes:
    """For what is read only once, and so may come from another command. A pipe with no writer is empty."""
    if not stat.S_ISFIFO(os.stat(path).st_mode):
        return whole(path, most)
    deadline = time.monotonic() + seconds

    def block() -> bytes:
        while (left := deadline - time.monotonic()) > 0:
            with suppress(BlockingIOError):
                return os.read(descriptor, _BLOCK)
            select.select([descriptor], [], [], left)
        raise Unfit(path, f"is a pipe that did not end within {seconds:g} s")

    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return _joined(path, iter(block, b""), most)
    finally:
        os.close(descriptor)


def _joined(path: str | os.PathLike[str], blocks: Iterable[bytes], most: int) -> bytes:
    content = io.BytesIO()
    for block in blocks:
        if content.tell() + len(block) > most:
            raise too_large(path, most)
        content.write(block)
    return content.getvalue()
