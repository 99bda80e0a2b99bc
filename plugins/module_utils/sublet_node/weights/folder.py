"""Verifies a checkpoint in a folder that is not ours, and writes nothing there."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import reading
from ..findings import refusal
from . import hashing, structure
from .memo import Memo
from .meter import Meter
from .structure import Damage

MOST_LISTING_BYTES = 32 << 20
_HASH = re.compile(r"[0-9a-f]{64}|[0-9a-f]{40}")
_LISTED = re.compile(r"(\\?)([0-9a-fA-F]{64}) [ *](.+)")


@dataclass
class Report:
    files: list[dict[str, Any]] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)
    compared: list[str] = field(default_factory=list)  # the files for which a hash was on record
    read: list[str] = field(default_factory=list)  # those that were hashed now, and not trusted from an earlier check


def verify(
    memo: Memo, is_wanted: Callable[[str], bool], meter: Meter, deep: bool = False, stop_early: bool = False
) -> Report:
    """With `stop_early`, damage that the headers show is reported without waiting for the hashes."""
    folder = Path(memo.folder)
    unreadable: list[Damage] = []
    names = sorted(filter(is_wanted, _walk(folder, "", (), unreadable, is_wanted)))
    listed = {name: each for name, each in _listed_hashes(folder).items() if is_wanted(name)}
    report = Report(damage=[each for each in unreadable if is_wanted(each.name)])
    report.damage += structure.of_checkpoint(names, lambda name: reading.opened(folder / name))
    for name, (_, source) in listed.items():
        if name.startswith("/") or ".." in name.split("/"):
            report.damage.append(Damage(source, "altered", f"names {name}, which is outside the checkpoint"))
        elif not os.path.lexists(folder / name):
            report.damage.append(Damage(name, "missing", f"is missing, and {source} lists it"))
    if not (report.damage and stop_early):
        # One that is past its limit is damaged whatever its hash, and could take hours to read.
        damaged = {each.name for each in report.damage if each.kind == "altered"}
        names = [name for name in names if not (name in damaged and _is_oversized(folder, name))]
        for name, sha256 in sorted(memo.hashes(names, meter, deep).items()):
            if isinstance(sha256, OSError):
                report.damage.append(Damage(name, "unreadable", f"cannot be read: {sha256.strerror}"))
            else:
                report.files.append({"name": name, "size": memo.known[name][1], "sha256": sha256})
        report.read = memo.read
        for file in report.files:
            _compare(folder, file, listed, report)
    report.damage = sorted({each.name: each for each in reversed(report.damage)}.values())
    return report


def listing(folder: str, is_wanted: Callable[[str], bool]) -> list[dict[str, Any]]:
    """The files as `verify` would give them, but with no hashes."""
    names = sorted(filter(is_wanted, _walk(Path(folder), "", (), [], is_wanted)))
    return [{"name": name, "size": os.path.getsize(f"{folder}/{name}"), "sha256": None} for name in names]


def _is_oversized(folder: Path, name: str) -> bool:
    most = structure.most_bytes(name)
    return most is not None and (folder / name).stat().st_size > most


def _walk(
    top: Path, inner: str, above: tuple[Path, ...], unreadable: list[Damage], is_wanted: Callable[[str], bool]
) -> Iterator[str]:
    """Follows links, as a hub cache's snapshot needs, and leaves out hidden files."""
    path = top / inner
    try:
        mode = path.stat().st_mode
        if stat.S_ISREG(mode):
            yield inner
        elif not stat.S_ISDIR(mode):
            raise OSError(0, "it is not a regular file")
        elif (real := path.resolve()) in above:
            raise OSError(0, "it is a link to a folder above it")
        elif not inner or is_wanted(f"{inner}/"):
            for name in (each for each in os.listdir(path) if not each.startswith(".")):
                yield from _walk(top, f"{inner}/{name}".lstrip("/"), (*above, real), unreadable, is_wanted)
    except OSError as error:
        dangling = isinstance(error, FileNotFoundError) and path.is_symlink()
        why = f"it is a link to {os.readlink(path)}, which is missing" if dangling else error.strerror
        unreadable.append(Damage(inner or ".", "unreadable", f"cannot be read: {why}"))


def _compare(folder: Path, file: dict[str, Any], listed: dict[str, tuple[str, str]], report: Report) -> None:
    name = file["name"]
    expected = [*([listed[name]] if name in listed else []), *_hubs_hashes(folder, name)]
    report.compared += [name] * bool(expected)
    for wanted, source in expected:
        if wanted != (file["sha256"] if len(wanted) == 64 else hashing.git_blob(str(folder / name))):
            report.damage.append(Damage(name, "altered", f"is altered: it does not have the hash that {source} gives"))


def _hubs_hashes(folder: Path, name: str) -> Iterator[tuple[str, str]]:
    """The hub's client names each blob in its cache after the publisher's hash, and notes it beside a --local-dir."""
    with suppress(OSError):
        blob = Path(os.readlink(folder / name))
        if "blobs" in blob.parts and _HASH.fullmatch(blob.name):
            yield blob.name, "the hub"
    with suppress(OSError, ValueError):
        noted = reading.whole(folder / ".cache/huggingface/download" / f"{name}.metadata", 4096)
        _, etag, *_ = noted.decode().split("\n")
        if _HASH.fullmatch(etag):
            yield etag, "the hub"


def _listed_hashes(folder: Path) -> dict[str, tuple[str, str]]:
    """From lists in sha256sum's format: a publisher's inside the folder, or one beside it as in a node's store."""
    found = {}
    for listing in filter(os.path.isfile, (folder / "SHA256SUMS", Path(f"{folder}.sha256"))):
        try:
            text = os.fsdecode(reading.whole(listing, MOST_LISTING_BYTES))
            found.update({name: (sha256, listing.name) for name, sha256 in _rows(text)})
        except (OSError, ValueError) as error:
            message = f"{listing} cannot be read: {getattr(error, 'strerror', error)}"
            raise refusal("checkpoint-source", message, "Correct or remove it.") from error
    found.pop("SHA256SUMS", None)  # One made with `sha256sum * >` lists itself, half written.
    return found


def _rows(text: str) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        if row := _LISTED.fullmatch(line.removesuffix("\r")):
            escaped, sha256, name = row.groups()
            if escaped:
                name = re.sub(r"\\(.)", lambda letter: {"n": "\n", "r": "\r"}.get(letter[1], letter[1]), name)
            yield os.path.normpath(name), sha256.lower()
        elif line.strip() and not line.startswith("#"):
            raise ValueError(f"line {number} is not a SHA-256 and a name")
