"""Reads files that someone else made, which may be huge, or a pipe that never ends."""

from __future__ import annotations

import os
import stat
from typing import BinaryIO


class Unfit(OSError):
    """Not a file that can be read within its limit. `why` is in words that follow the file's name."""

    def __init__(self, path: str | os.PathLike[str], why: str) -> None:
        super().__init__(f"{path} {why}")
        self.why = why


def too_large(path: str | os.PathLike[str], most: int) -> Unfit:
    shift, unit = next(each for each in ((30, "GiB"), (20, "MiB"), (10, "KiB"), (0, "bytes")) if most >> each[0])
    return Unfit(path, f"is larger than the limit of {most / (1 << shift):g} {unit}")


def opened(path: str | os.PathLike[str], most: int | None = None) -> BinaryIO:
    """Opening a pipe in the usual way would wait for a writer."""
    stream = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    found = os.fstat(stream.fileno())
    if not stat.S_ISREG(found.st_mode):
        stream.close()
        raise Unfit(path, "is not a regular file")
    if most is not None and found.st_size > most:
        stream.close()
        raise too_large(path, most)
    return stream


def whole(path: str | os.PathLike[str], most: int) -> bytes:
    content = bytearray()
    with opened(path, most) as stream:
        while block := stream.read(1 << 20):  # It may be growing, or under /proc, where sizes are 0.
            content += block
            if len(content) > most:
                raise too_large(path, most)
    return bytes(content)
