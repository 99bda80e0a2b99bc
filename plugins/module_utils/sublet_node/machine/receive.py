"""Takes a runtime's packages into the store, and checksums each where it lands.

FOLDER/            only files that matched
FOLDER.incoming/   uploads, writable by the SSH user
FOLDER.checked     each file's hash and stamp at its last check
FOLDER.sha256      the same hashes, for sha256sum -c
"""

from __future__ import annotations

import os
import pwd
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from .. import files, system
from ..findings import Finding, conclude, standing
from ..weights import hashing, manifests
from ..weights.shelf import part_of

File = dict[str, Any]

# Left free for the node's owner.
RESERVE = 1 << 30


def settle(folder: str, wanted: Sequence[File], dry_run: bool = False) -> tuple[list[File], bool]:
    """Accepts finished uploads. Gives the files that are still missing or wrong, and whether any was accepted."""
    manifests.confine([file["name"] for file in wanted])
    known: dict[str, Any] = {}
    with suppress(ValueError):
        known = files.read_json(f"{folder}.checked") or {}
    checked, missing, accepted = {}, [], False
    for file in wanted:
        path, upload = f"{folder}/{file['name']}", part_of(folder, file)
        good = _matches(path, file, known.get(file["name"]))
        if not good and not dry_run and not os.path.islink(upload) and _matches(upload, file):
            _accept(upload, path)
            good = accepted = True
        if good:
            checked[file["name"]] = [file["sha256"], *files.stamp(path)]
        else:
            missing.append(file)
    if not dry_run:
        files.remove(files.resolved(f"{folder}.incoming"))
        if checked != known:
            sums = hashing.listing({name: str(sha256) for name, (sha256, *_) in checked.items()})
            files.replace(files.resolved(f"{folder}.sha256"), sums, 0o644)
            files.write_json(f"{folder}.checked", checked, 0o644)
    return missing, accepted


def make_room(folder: str, needed: int, uploader: str, dry_run: bool = False, waive: Collection[str] = ()) -> None:
    _, free = system.space(folder)
    if needed + RESERVE > free:
        message = (
            f"{folder} needs {system.amount(needed)} and a reserve of {system.amount(RESERVE)}, "
            f"but {system.amount(free)} is free"
        )
        fix = "Free some space, or point sublet_store at a larger disk."
        conclude(standing([Finding("disk-space", message, fix)], waive))
    if not dry_run:
        os.makedirs(folder, exist_ok=True)
        os.mkdir(f"{folder}.incoming", 0o700)
        os.chown(f"{folder}.incoming", pwd.getpwnam(uploader).pw_uid, -1)


def _matches(path: str, file: File, last_check: list[Any] | None = None) -> bool:
    if not os.path.isfile(path) or os.path.getsize(path) != file["size"]:
        return False
    return last_check == [file["sha256"], *files.stamp(path)] or hashing.sha256(path) == file["sha256"]


def _accept(upload: str, path: str) -> None:
    descriptor = os.open(upload, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        os.fchown(descriptor, os.geteuid(), os.getegid())
        os.fchmod(descriptor, 0o644)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.rename(upload, path)
