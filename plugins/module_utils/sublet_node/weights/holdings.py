"""The weights that a node has: listing them, and deleting those that are ours."""

from __future__ import annotations

import glob
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import files, layout
from ..findings import Refusal, refusal
from ..lease import claim, trials
from ..ledger import ledger
from ..machine import mounts, store
from . import job, manifests

Copy = dict[str, Any]


def survey(store_path: str, archive: str | None) -> dict[str, Any]:
    root = f"{store_path}/checkpoints"
    copies = _copies(root, "store") + (_copies(archive, "archive") if archive else [])
    for each in copies:
        each["in_use"] = use_of(each["path"]) if each["place"] == "store" else None
    book = ledger.read()
    with suppress(Refusal):
        book = book or ledger.last_closed()
    served = book and _weights_of(trials.latest(book.loan["id"]))
    last_loan = {"id": book.loan["id"], "weights": served} if book and served else None
    loan = book and {key: book.loan.get(key) for key in ("id", "trial", "trial_file")}
    earlier = [
        {"trial": each.get("name"), "trial_file": each.get("file"), "weights": _weights_of(each)}
        for each in (trials.earlier(book.loan["id"]) if book else [])
    ]
    return {"copies": copies, "transfer": job.running(), "last_loan": last_loan, "loan": loan, "earlier": earlier}


def _copies(root: str, place: str) -> list[Copy]:
    """By the folders that are there, since an archive may have been moved since its records were written."""
    found: dict[str, Copy] = {}

    def at(path: str, name: str, place: str) -> Copy:
        blank: Copy = {"name": name, "path": path, "place": place, "keys": [], "manifest": None, "whole": False}
        return found.setdefault(f"{path} {name}", blank)

    for file in sorted(Path(root).glob("*.json")):
        if not (record := store.record(str(file))) or not {"folder", "files", "source", "size"} <= set(record):
            continue
        if record.get("in_place"):
            copy = at(record["path"], record["folder"], "in place")
        elif os.path.isdir(path := f"{root}/{record['folder']}"):
            copy = at(path, record["folder"], place)
        else:
            continue
        copy["keys"].append(file.stem)
        copy.update(manifest=manifests.of_record(record), whole=not record.get("partial"), size=record["size"])
    if place == "store":
        for path, what in store.kept(os.path.dirname(root)).items():
            if what == store.WEIGHTS and manifests.is_our_folder(name := Path(path).name.removesuffix(".incoming")):
                at(f"{root}/{name}", name, place)
    for copy in (each for each in found.values() if not each["whole"]):
        copy["size"] = files.size_of(copy["path"]) + files.size_of(f"{copy['path']}.incoming")
    return list(found.values())


def _weights_of(settings: trials.Settings) -> str | None:
    return (settings.get("checkpoint") or {}).get("folder")


def use_of(folder: str) -> str | None:
    """Who needs these weights now."""
    real = os.path.realpath(folder)
    if book := ledger.read():
        settings = trials.latest(book.loan["id"])
        # A loan that was opened before its weights were staged has not said which they are.
        staged = [(settings.get("checkpoint") or {}).get("path") or folder] if settings.get("gpus") != [] else []
        if real in map(os.path.realpath, [*staged, *settings.get("companions", []), layout.MODEL]):
            return f"loan {book.loan['id']}"
    if bringup := claim.current():
        return f"{bringup['operator']}'s bringup"
    return reader_of(real)


def reader_of(folder: str) -> str | None:
    prefix = f"{folder}/"
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            held = [(process / "maps").read_text(errors="replace")]
            for link in (process / "fd").iterdir():
                with suppress(OSError):
                    held.append(os.readlink(link))
            if any(prefix in each for each in held) and layout.TRANSFER_UNIT not in (process / "cgroup").read_text():
                return f"process {process.name} ({(process / 'comm').read_text().strip()})"
    return None


def delete(store_path: str, name: str, dry_run: bool) -> list[dict[str, Any]]:
    """Only the files that we put there. What someone else has put among them stays, and so does its folder."""
    root, removed = os.path.realpath(f"{store_path}/checkpoints"), []
    for copy in (each for each in _copies(root, "store") if each["place"] == "store" and each["name"] == name):
        folder = copy["path"]
        if not manifests.is_our_folder(copy["name"]) or os.path.islink(folder):
            raise refusal("checkpoint-source", f"{folder} is not one of sublet's folders", "Remove it by hand.")
        # Another node's archive may be a mount of this store, or of a folder in it.
        marks = (Path(store_path).glob(f"{'*/' * depth}{glob.escape(name)}.archived") for depth in range(4))
        if mark := next((each for found in marks for each in found), None):
            fix = "Keep sublet_archive apart from every node's store."
            message = f"{mark.with_suffix('')} is the archive's own copy and is in the store, so nothing was deleted"
            raise refusal("archive-unusable", message, fix)
        if user := use_of(folder) or (job.running() and "a transfer"):
            raise refusal(
                "weights-in-use", f"{folder} is in use by {user}", "End that first. Nothing was deleted here."
            )
        ours = store.names_in(folder)
        manifests.confine(sorted(ours))
        if not dry_run:
            _remove(root, copy, ours)
        removed.append({"path": folder, "size": copy["size"], "left": not dry_run and os.path.exists(folder)})
    return removed


def _remove(root: str, copy: Copy, ours: set[str]) -> None:
    """The records go first and the list of names last, so that a deletion that is cut short can be finished."""
    folder = copy["path"]
    for key in copy["keys"]:
        files.remove(f"{root}/{key}.json")
    paths = {each for name in ours for each in (Path(folder, name), *Path(folder, name).parents)}
    theirs = files.topmost(folder, lambda path, _: Path(path) not in paths and path != folder)
    files.remove(folder, keep={*theirs, *(each.point for each in mounts.mounted())})
    for suffix in (".incoming", ".sha256", ".checked"):
        files.remove(folder + suffix)
