"""Hashes large files without pushing anyone else's data out of the page cache."""

from __future__ import annotations

import hashlib
import os

BLOCK = 1 << 20
DROP_EVERY = 64 << 20


def _drop(descriptor: int) -> None:
    if hasattr(os, "posix_fadvise"):  # macOS has none.
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def sha256(path: str, from_disk: bool = False) -> str:
    """With `from_disk`, never from a copy in memory, which may be sound while the disk's is not."""
    digest, buffer, undropped = hashlib.sha256(), memoryview(bytearray(BLOCK)), 0
    with open(path, "rb", buffering=0) as stream:
        if from_disk:
            os.fsync(stream.fileno())  # Only clean pages can be dropped.
            _drop(stream.fileno())
        while count := stream.readinto(buffer):
            digest.update(buffer[:count])
            if (undropped := undropped + count) >= DROP_EVERY:
                undropped = 0
                _drop(stream.fileno())
    return digest.hexdigest()


def git_blob(path: str) -> str:
    """The only hash that the hub gives for a small file."""
    digest = hashlib.sha1(b"blob %d\0" % os.path.getsize(path))
    with open(path, "rb") as stream:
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
