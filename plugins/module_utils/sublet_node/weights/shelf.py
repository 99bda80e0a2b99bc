"""Our own copy of one checkpoint, in a store's `checkpoints` or in the archive.

FOLDER/            only files that had their hash on arrival
FOLDER.incoming/   files on their way, which a later run resumes
FOLDER.checked     each file's hash and stamp at its last check
FOLDER.sha256      the manifest, for sha256sum -c
FOLDER.archived    marks a copy in the archive, which sublet never deletes
KEY.json           the record: which model this is, and its manifest

A copy that is sent while its source is being hashed has a folder of another name and no record, so nothing serves it.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .. import files, system
from ..findings import refusal
from ..machine import store
from . import hashing, manifests
from .manifests import File, Manifest
from .memo import Memo
from .meter import Meter

MISSING = "is missing"  # the one fault that is no damage


class Shelf:
    def __init__(self, root: str, manifest: Manifest, dry_run: bool = False) -> None:
        manifests.validate(manifest)
        self.root, self.manifest, self.dry_run = root, manifest, dry_run
        self.folder = f"{root}/{manifest['folder']}"
        self.memo = Memo(self.folder, f"{self.folder}.checked", dry_run)

    def faults(self, meter: Meter, deep: bool = False) -> dict[str, str]:
        """Why each file that is not a good copy is not."""
        found, whole = {}, {}
        for file in self.manifest["files"]:
            name, path = file["name"], f"{self.folder}/{file['name']}"
            if not os.path.lexists(path):
                found[name] = MISSING
            elif os.path.islink(path) or not os.path.isfile(path):
                found[name] = "is not a regular file"
            elif (size := os.path.getsize(path)) != file["size"]:
                found[name] = f"has {size:,} bytes, not {file['size']:,}"
            else:
                whole[name] = file["sha256"]
        for name, sha256 in self.memo.hashes(whole, meter, deep).items():
            if isinstance(sha256, OSError) or whole[name] not in (None, sha256):
                found[name] = f"cannot be read: {sha256.strerror}" if isinstance(sha256, OSError) else "is altered"
        return found

    def arrived(self, file: File) -> int:
        with suppress(OSError):
            return int(min(os.lstat(part_of(self.folder, file)).st_size, file["size"]))
        return 0

    def open_for_arrivals(self, keys: Sequence[str]) -> None:
        os.makedirs(self.folder, exist_ok=True)
        os.makedirs(f"{self.folder}.incoming", 0o700, exist_ok=True)
        self.record(keys, whole=False)

    def accept(self, file: File, sha256: str = "") -> None:
        path = os.path.join(os.path.realpath(self.folder), file["name"])
        if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
            message = f"{file['name']!r} would leave {self.folder} through a link"
            raise refusal("checkpoint-source", message, "Remove the link.")
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.rename(part_of(self.folder, file), path)
        self.memo.note(file["name"], sha256 or file["sha256"], files.stamp(path))

    def record(self, keys: Sequence[str], whole: bool) -> bool:
        """Whether anything had to change. A whole copy is on the disk before its record says so."""
        if whole and not self.dry_run:
            listed = self.manifest["files"]
            if os.path.isdir(f"{self.folder}.incoming"):
                for folder in {os.path.dirname(f"{self.folder}/{file['name']}") for file in listed}:
                    files.sync_folder(folder)
                files.remove(files.resolved(f"{self.folder}.incoming"))
            sums = hashing.listing({e["name"]: e["sha256"] or self.memo.known[e["name"]][0] for e in listed})
            if files.content(f"{self.folder}.sha256") != sums:
                files.replace(files.resolved(f"{self.folder}.sha256"), sums, 0o644)
        record = {**self.manifest, "path": self.folder, **({} if whole else {"partial": True})}
        changes = [write_record(self.root, key, record, self.dry_run) for key in keys]
        return any(changes)

    def mark_as_archive(self) -> None:
        note = b"sublet never deletes the folder of this name.\n"
        files.replace(files.resolved(f"{self.folder}.archived"), note, 0o644)


def part_of(folder: str, file: File) -> str:
    return f"{folder}.incoming/{files.fingerprint([file['name'], file['sha256']])}"


def adopt_early_copy(root: str, manifest: Manifest) -> bool:
    """Gives its real name to a copy that was sent ahead. Each file's hash on arrival then meets the source's."""
    early = manifests.unhashed(manifest)
    old, new = (f"{root}/{each['folder']}" for each in (early, manifest))
    if not os.path.isdir(old) or os.path.lexists(new):
        return False
    moves = [(part_of(old, before), part_of(old, after)) for before, after in zip(early["files"], manifest["files"])]
    files.remove(files.resolved(f"{old}.sha256"))
    # The folder goes last, so that a run that is cut short here is finished by the next.
    for before, after in [*moves, *((old + suffix, new + suffix) for suffix in (".incoming", ".checked", ""))]:
        with suppress(FileNotFoundError):
            os.rename(before, after)
    return True


def write_record(root: str, key: str, record: dict[str, Any], dry_run: bool) -> bool:
    """When a key moves on to other weights, the copy that it leaves keeps a record of its own."""
    before = store.record(f"{root}/{key}.json")
    if before != record and not dry_run:
        os.makedirs(root, exist_ok=True)
        if before and not before.get("in_place") and (record.get("in_place") or before["folder"] != record["folder"]):
            files.write_json(f"{root}/{files.fingerprint(before['folder'])}.json", before, 0o644)
        files.write_json(f"{root}/{key}.json", record, 0o644)
    return before != record


def unreadable_by(user: str, folder: str, listed: Sequence[File]) -> str | None:
    """The first file that the serving user cannot read there."""
    script = 'for path; do [ -f "$path" ] && [ -r "$path" ] || { printf %s "$path"; exit 1; }; done'
    paths = [f"{folder}/{file['name']}" for file in listed]
    for first in range(0, len(paths), 2000):
        done = system.run(["sh", "-c", script, "-", *paths[first : first + 2000]], **system.as_user(user))
        if done.returncode:
            return done.stdout or folder
    return None


def require_readable(user: str | None, folder: str, listed: Sequence[File]) -> None:
    if user and (path := unreadable_by(user, folder, listed)):
        if not os.path.exists(path):
            raise refusal("step-missing", f"{path} is missing", "Run invoke trial.stage.")
        raise refusal("serving-user", f"{user} cannot read {path}", "Let every user enter its folders and read it.")
