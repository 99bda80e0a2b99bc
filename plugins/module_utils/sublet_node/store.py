"""The store: what we keep in it, and what is in it that we did not put there."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import files

FORMAT = 1
BUILT = ".sublet-built"
_PURGED = ".sublet-purged"
_PARTS = {"environments": "an environment", "checkpoints": "weights", "cache": "compiled kernels"}
_NAMES = {"environments": r"py[\w.]+-[0-9a-f]{12}(\.packages)?", "checkpoints": r".+", "cache": r"\d+"}
_BESIDE_WEIGHTS = (".json", ".sha256", ".checked", ".incoming", ".archived")

Judge = Callable[[str, os.stat_result], bool]


def record(path: str) -> dict[str, Any] | None:
    with suppress(OSError, LookupError, TypeError, ValueError):
        found: dict[str, Any] = files.read_json(path)
        if found["format"] == FORMAT and isinstance(found["path"], str):
            return found
    return None


def records(folder: str) -> dict[str, Any]:
    """What earlier steps left in the store, where it is still there.

    Weights that are used in place are not looked for: a network mount that hangs must not hold up a teardown.
    """
    found = {file.stem: record(str(file)) for file in sorted(Path(folder).glob("*.json"))}
    return {key: each for key, each in found.items() if each and (each.get("in_place") or os.path.isdir(each["path"]))}


def names_in(folder: str) -> set[str]:
    """The files that we put, or were about to put, in a folder of weights."""
    names: set[str] = set()
    with suppress(TypeError, ValueError):
        names.update(files.read_json(f"{folder}.checked"))
    for each in records(os.path.dirname(folder)).values():
        if each.get("folder") == os.path.basename(folder):
            names.update(file["name"] for file in each["files"])
    return names


def kept(store: str) -> dict[str, str]:
    """Each folder that outlives a loan, and what it holds."""
    return {
        str(each): what
        for part, what in _PARTS.items()
        for each in sorted(Path(store, part).glob("*/"))
        if each.is_dir() and not each.is_symlink() and re.fullmatch(_NAMES[part], each.name)
    }


def _stranger_in(folder: str) -> Judge:
    """For one of the kept folders."""
    part, name = Path(folder).parts[-2:]
    if part == "cache":  # Named after its user's uid, and root's for a moment as it is made.
        return lambda path, status: path != folder and str(status.st_uid) != name
    if part == "environments" and (
        marks := [each for each in (Path(folder, BUILT), Path(folder, _PURGED)) if each.exists()]
    ):
        built = marks[0].stat().st_mtime_ns
        return lambda path, status: status.st_ctime_ns > built and not os.path.isdir(path) and path != str(marks[0])
    if part == "checkpoints" and not name.endswith(_BESIDE_WEIGHTS):
        ours = {str(each) for file in names_in(folder) for each in (Path(folder, file), *Path(folder, file).parents)}
        return lambda path, _: path != folder and path not in ours
    return lambda *_: False  # still being built or sent


def examine(store: str) -> tuple[dict[str, int], list[str]]:
    """The size of each kept folder, and what is not ours. In one walk, for an environment has 100,000 files."""
    found = [str(each) for each in Path(store).glob("*") if each.name not in (*_PARTS, "runtimes")]
    sizes = dict.fromkeys(kept(store), 0)
    for part in (*_PARTS, "runtimes"):
        loose = (each for each in Path(store, part).glob("*") if str(each) not in sizes)
        found += [str(each) for each in loose if not each.name.endswith(_BESIDE_WEIGHTS)]
    for folder in sizes:
        is_stranger, by_inode = _stranger_in(folder), {}
        for path, status in files.walk(folder):  # Depth first, so what is in a stranger follows it.
            if stat.S_ISREG(status.st_mode):
                by_inode[status.st_ino] = status.st_size
            if is_stranger(path, status) and not (found and path.startswith(f"{found[-1]}/")):
                found.append(path)
        sizes[folder] = sum(by_inode.values())
    return sizes, sorted(found)


def purge(store: str, dry_run: bool = False) -> list[dict[str, Any]]:
    """Removes the environments that we built and the caches; never weights, nor what is someone else's."""
    store, removed = os.path.realpath(store), []
    for folder in (each for each in kept(store) if Path(each).parent.name != "checkpoints"):
        before = files.size_of(folder)
        if not dry_run:
            _empty(store, folder)
        removed.append({"path": folder, "size": before - (0 if dry_run else files.size_of(folder))})
    return removed


def _empty(store: str, folder: str) -> None:
    """The record and the mark go first, so that a purge that is cut short leaves nothing that passes for whole."""
    for key, record in records(f"{store}/runtimes").items():
        if os.path.realpath(record["path"]) == folder:
            os.unlink(f"{store}/runtimes/{key}.json")
    with suppress(FileNotFoundError):
        os.rename(f"{folder}/{BUILT}", f"{folder}/{_PURGED}")
    spared = files.topmost(folder, _stranger_in(folder))
    if spared and os.path.exists(f"{folder}/{_PURGED}"):
        spared.append(f"{folder}/{_PURGED}")
    inodes = {os.lstat(each).st_ino for each in spared}
    files.remove(folder, spare=lambda status: status.st_ino in inodes)
