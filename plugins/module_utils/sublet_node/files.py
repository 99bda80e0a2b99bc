"""Durable file writes that no link can redirect.

Root edits files in folders that the serving user owns, so a path is walked one name at a time
and a link anywhere in it is an error. Callers resolve a path once, when they record it.
"""

from __future__ import annotations

import errno
import fcntl
import hashlib
import json
import os
import stat
import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

Found = tuple[str, os.stat_result]
Spare = Callable[[os.stat_result], bool]


class NotAFile(OSError):
    pass


@contextmanager
def folder_of(path: str) -> Iterator[tuple[int, str]]:
    """A descriptor of the folder that holds `path`, and the name within it."""
    *folders, name = os.path.abspath(path).split("/")[1:]
    descriptor = os.open("/", os.O_RDONLY | os.O_DIRECTORY)
    try:
        for folder in folders:
            inner = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        yield descriptor, name
    finally:
        os.close(descriptor)


def resolved(path: str) -> str:
    """`path` with the links among its folders followed, and its last name left alone."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), name)


def read(path: str) -> tuple[bytes, dict[str, Any]]:
    """A file's content, and the attributes that `replace` takes to make it again."""
    with folder_of(path) as (folder, name):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise NotAFile(f"{path} is not a regular file")
        extended = {}
        with suppress(OSError):
            extended = {key: os.getxattr(descriptor, key).hex() for key in os.listxattr(descriptor)}
        with open(descriptor, "rb", closefd=False) as stream:
            return stream.read(), {
                "mode": stat.S_IMODE(status.st_mode),
                "owner": [status.st_uid, status.st_gid],
                "mtime_ns": status.st_mtime_ns,
                "extended": extended,
            }
    finally:
        os.close(descriptor)


def content(path: str) -> bytes | None:
    """None if there is no such file."""
    with suppress(FileNotFoundError):
        return read(resolved(path))[0]
    return None


def temporary_of(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name[:200]}.sublet")


def replace(
    path: str,
    content: bytes,
    mode: int,
    owner: Sequence[int] | None = None,
    mtime_ns: int | None = None,
    extended: dict[str, str] | None = None,
) -> None:
    """Swap in a new file. Writing into the old one would also change its hard links, such as uv's cache."""
    with folder_of(path) as (folder, name):
        temporary = temporary_of(name)
        with suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=folder)
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            with open(descriptor, "wb") as stream:
                stream.write(content)
                stream.flush()
                if owner:
                    os.fchown(descriptor, owner[0], owner[1])
                os.fchmod(descriptor, mode)
                for key, value in (extended or {}).items():
                    os.setxattr(descriptor, key, bytes.fromhex(value))
                if mtime_ns is not None:
                    os.utime(descriptor, ns=(mtime_ns, mtime_ns))
                os.fsync(descriptor)
            os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary, dir_fd=folder)
            raise
        os.fsync(folder)


def remove(path: str, spare: Spare = lambda _: False, keep: Container[str] = ()) -> bool:
    """Remove a file, link or tree, but for what is spared, the paths in `keep`, and the folders above those.

    False if it was not there.
    """
    try:
        with folder_of(path := os.path.abspath(path)) as (folder, _):
            _remove(folder, path, os.fstat(folder).st_dev, lambda each, status: each in keep or spare(status))
            os.fsync(folder)
    except FileNotFoundError:
        return False
    return True


def _remove(folder: int, path: str, device: int, spare: Callable[[str, os.stat_result], bool]) -> bool:
    """Whether it is gone."""
    name = os.path.basename(path)
    status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    if spare(path, status):
        return False
    if not stat.S_ISDIR(status.st_mode):
        os.unlink(name, dir_fd=folder)
        return True
    try:  # A bind mount may have this device's number, but the kernel says that it is busy before that it is full.
        os.rmdir(name, dir_fd=folder)
        return True
    except OSError as error:
        if error.errno == errno.EBUSY or status.st_dev != device:
            raise PermissionError(f"another filesystem is mounted on {name}") from error
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.EACCES, errno.EPERM):
            raise
    inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
    emptied = True
    try:
        for child in os.listdir(inner):
            with suppress(FileNotFoundError):
                emptied &= _remove(inner, f"{path}/{child}", device, spare)
    finally:
        os.close(inner)
    if emptied:
        os.rmdir(name, dir_fd=folder)
    return emptied


def walk(path: str, stop_at: Callable[[str, os.stat_result], bool] = lambda *_: False) -> Iterator[Found]:
    """`path` and all below it on the same filesystem, following no link, and not entering what it stops at."""
    with suppress(OSError):
        top = os.lstat(path)
        waiting = [(path, top)]
        while waiting:
            found = waiting.pop()
            yield found
            if stat.S_ISDIR(found[1].st_mode) and found[1].st_dev == top.st_dev and not stop_at(*found):
                with suppress(OSError), os.scandir(found[0]) as children:
                    for child in children:
                        with suppress(FileNotFoundError):
                            waiting.append((child.path, child.stat(follow_symlinks=False)))


def topmost(path: str, wanted: Callable[[str, os.stat_result], bool]) -> list[str]:
    """What is wanted at or below `path`; a folder stands for all that is in it."""
    return sorted(name for name, status in walk(path, wanted) if wanted(name, status))


def size_of(path: str) -> int:
    return sum({each.st_ino: each.st_size for _, each in walk(path) if stat.S_ISREG(each.st_mode)}.values())


def write_json(path: str, data: Any, mode: int) -> None:
    replace(resolved(path), json.dumps(data, indent=1).encode() + b"\n", mode)


def read_json(path: str) -> Any:
    """None if there is no such file."""
    try:
        with open(path, encoding="utf-8") as stream:
            return json.load(stream)
    except FileNotFoundError:
        return None


def lock(descriptor: int, seconds: float) -> bool:
    """Whether it could be had within that time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.02)
    return False


def sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def stamp(path: str) -> list[int]:
    """Changes whenever a file does: unlike its mtime, its ctime cannot be set back."""
    status = os.stat(path)
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def fingerprint(data: Any) -> str:
    """A short, stable name for JSON data."""
    return sha256(json.dumps(data, sort_keys=True).encode())[:12]
