"""The store: what we keep in it, and what is in it that we did not put there."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import files, layout
from ..ledger import ledger_file
from . import images, installed, mounts

FORMAT = 1
BUILT = ".sublet-built"
_PURGED = ".sublet-purged"
WEIGHTS = "weights"
PARTS = {"environments": "an environment", "checkpoints": WEIGHTS, "cache": "compiled kernels", "images": "an image"}
_NAMES = {
    "environments": r"py[\w.]+-[0-9a-f]{12}(\.packages)?",
    "checkpoints": r".+",
    "cache": r"\d+",
    "images": r"(image|layers)-[0-9a-f]{12}(\.incoming|\.loading)?",
}
_BESIDE_WEIGHTS = (".json", ".sha256", ".checked", ".incoming", ".archived")
_KERNELS = ("triton", "inductor", "cuda", "vllm", "flashinfer", ".cache/flashinfer", "deep_gemm", "torch_extensions")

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
        for part, what in PARTS.items()
        for each in sorted(Path(store, part).glob("*/"))
        if each.is_dir() and not each.is_symlink() and re.fullmatch(_NAMES[part], each.name)
    }


def _installed(folder: str) -> installed.Installed:
    return installed.Installed(folder, f"/{os.path.basename(folder)}.packages/files/")


def _stranger_in_environment(folder: str, mark: Path) -> Judge:
    built, ours = mark.stat(), _installed(folder)
    if ours.lists:
        return lambda path, status: path != str(mark) and not ours.has(path, status, built.st_mtime_ns)

    def is_as_built(path: str, status: os.stat_result) -> bool:
        """chmod moves the ctime alone, while a new file, however old it says it is, moves its folder's mtime."""
        last = min(status.st_ctime_ns, max(status.st_mtime_ns, os.lstat(os.path.dirname(path)).st_mtime_ns))
        return status.st_uid == built.st_uid and last <= built.st_mtime_ns

    # A purge removes the lists last, so nothing of ours outlasts them. Otherwise they have been lost.
    return lambda path, status: (
        not (stat.S_ISDIR(status.st_mode) or path == str(mark) or (mark.name == BUILT and is_as_built(path, status)))
    )


def _is_our_cache(folder: str) -> bool:
    """The store may be a folder that others use too, and anyone may name a cache after a user."""
    if any(Path(folder, name).is_dir() for name in _KERNELS):
        return True
    for file in Path(layout.LEDGER).glob("*/ledger.json"):
        with suppress(OSError):
            entries = ledger_file.decode(file.read_bytes()).entries.values()
            if any(str(entry.get("owner")) == os.path.basename(folder) for entry in entries):
                return True
    return False


def _has_changed_hands(cache: str) -> bool:
    """As after chown -R. Whose its files were can no longer be told, so they are neither reported nor removed."""
    top = os.lstat(cache)
    return str(top.st_uid) != os.path.basename(cache) and not top.st_mode & stat.S_IRWXO


def _stranger_in(folder: str) -> Judge:
    """For one of the kept folders."""
    part, name = Path(folder).parts[-2:]
    if part == "cache":  # Named after its user's uid, and root's for a moment as it is made.
        is_ours = _is_our_cache(folder)
        return lambda path, status: path != folder and not (is_ours and str(status.st_uid) == name)
    if part == "environments" and (
        mark := next(filter(Path.exists, (Path(folder, BUILT), Path(folder, _PURGED))), None)
    ):
        return _stranger_in_environment(folder, mark)
    if part == "images" and name.startswith("image-"):
        return lambda path, _: path not in (folder, f"{folder}/{images.RECORD}")
    if part in ("checkpoints", "images") and not name.endswith((*_BESIDE_WEIGHTS, ".loading")):
        ours = {str(each) for file in names_in(folder) for each in (Path(folder, file), *Path(folder, file).parents)}
        return lambda path, _: path != folder and path not in ours
    return lambda *_: False  # still being built or sent


def examine(store: str) -> tuple[dict[str, int], list[str]]:
    """The size of each kept folder, and what is not ours. In one walk, for an environment has 100,000 files."""
    found = [str(each) for each in Path(store).glob("*") if each.name not in (*PARTS, "runtimes")]
    sizes = dict.fromkeys(kept(store), 0)
    for part in (*PARTS, "runtimes"):
        loose = (each for each in Path(store, part).glob("*") if str(each) not in sizes)
        found += [str(each) for each in loose if not each.name.endswith(_BESIDE_WEIGHTS)]
    for folder in sizes:
        is_stranger, by_inode = _stranger_in(folder), {}
        heir = os.lstat(folder).st_uid if Path(folder).parent.name == "cache" and _has_changed_hands(folder) else None
        for path, status in files.walk(folder):  # Depth first, so what is in a stranger follows it.
            if stat.S_ISREG(status.st_mode):
                by_inode[status.st_ino] = status.st_size
            if not (found and path.startswith(f"{found[-1]}/")) and status.st_uid != heir and is_stranger(path, status):
                found.append(path)
        sizes[folder] = sum(by_inode.values()) + images.size_of(folder)
    return sizes, sorted(found)


def purgeable(store: str) -> list[str]:
    """An environment of ours that the inventory has since named as the owner's is theirs to keep."""
    store = os.path.realpath(store)
    adopted = {os.path.realpath(each["path"]) for each in records(f"{store}/runtimes").values() if each.get("adopted")}
    found = (os.path.realpath(each) for each in kept(store) if Path(each).parent.name != "checkpoints")
    return [each for each in found if each not in adopted]


def purge(store: str, dry_run: bool = False, only: Container[str] | None = None) -> list[dict[str, Any]]:
    """Removes the environments that we built and the caches; never weights, nor what is someone else's."""
    removed = []
    for folder in (each for each in kept(store) if Path(each).parent.name != "checkpoints"):
        if (real := os.path.realpath(folder)) in purgeable(store) and (only is None or real in only):
            before = files.size_of(real) + images.size_of(real)
            if not dry_run:
                _empty(store, folder)
            removed.append({"path": real, "size": before - (0 if dry_run else files.size_of(real))})
    return removed


def _empty(store: str, named: str) -> None:
    """The record and the mark go first, so that a purge that is cut short leaves nothing that passes for whole."""
    folder = os.path.realpath(named)
    spared = {folder + path[len(named) :] for path in files.topmost(named, _stranger_in(named))}
    spared |= {each.point for each in mounts.mounted() if Path(each.point).is_relative_to(folder)}
    for key, record in records(f"{store}/runtimes").items():
        if os.path.realpath(record["path"]) == folder:
            os.unlink(f"{store}/runtimes/{key}.json")
    with suppress(FileNotFoundError):
        os.rename(f"{folder}/{BUILT}", f"{folder}/{_PURGED}")
    mark = {f"{folder}/{_PURGED}"}
    files.remove(folder, keep=spared | mark | _installed(folder).lists)
    files.remove(folder, keep=spared | mark if spared else ())
