"""Decides from a module's source whether it needs a patch, and edits the file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from .. import files, layout
from ..findings import refusal
from ..ledger import ledger
from ..machine import access
from ..records import Entry

Patch = dict[str, Any]


def classify(source: str, patch: Patch) -> str:
    before, after, obstacles = (source.count(patch[part]) for part in ("before", "after", "obstacle"))
    if patch["landmark"] not in source:
        return "unrecognised"
    states = {(1, 0, 1): "needed", (0, 1, 1): "applied", (0, 0, 0): "not needed"}
    return states.get((before, after, obstacles), "unrecognised")


def patched(source: bytes, patch: Patch) -> bytes:
    return source.replace(patch["before"].encode(), patch["after"].encode())


def _file_of(module: str, package_folder: str) -> str:
    return os.path.join(package_folder, *module.split(".")[1:]) + ".py"


def bytecode(path: str, cache_tag: str) -> list[str]:
    folder, name = os.path.split(path)
    stem = f"{folder}/__pycache__/{name.removesuffix('.py')}.{cache_tag}"
    return [f"{stem}{level}.pyc" for level in ("", ".opt-1", ".opt-2") if name.endswith(".py")]


def mark_of(diffs: str, prefix: str) -> str:
    """In the ledger's entries for those diffs of that runtime."""
    return files.fingerprint([diffs, prefix])


def of_runtime(patch: Patch, runtime: dict[str, Any], user: str) -> dict[str, Any]:
    """An image's source is out of root's sight, so the hook judges it as it is imported."""
    if "image" in runtime:
        return {"name": patch["name"], "file": None, "method": "hook", "entries": [], "state": "needed"}
    return plan(patch, runtime["folders"][patch["module"].partition(".")[0]], runtime["cache_tag"], user)


def plan(patch: Patch, package_folder: str, cache_tag: str, user: str) -> dict[str, Any]:
    """The source's state; if it needs the patch, the method, and for the file method what to record first."""
    named = _file_of(patch["module"], package_folder)
    path = os.path.realpath(named)
    result = {"name": patch["name"], "file": path, "method": "none", "entries": []}
    if not os.path.exists(path):
        replaced = os.path.exists(_file_of(patch["successor"], package_folder))
        source, state = b"", "not needed" if replaced else "unrecognised"
    else:
        source, _ = files.read(path)
        state = classify(source.decode(errors="replace"), patch)
    if state == "unrecognised":
        fix = "Use a vLLM release that sublet knows, or take the patch out of the trial."
        raise refusal("patch-unrecognised", f"{path} is not source that {patch['name']} knows", fix)
    if state != "needed":
        return {**result, "state": state}

    folder = os.path.dirname(path)
    writable = access.allows(user, os.W_OK, path, folder) and not patch.get("by_hook")
    # A link may lead to a copy that other environments share, or send root after another's bytecode.
    strays = os.path.islink(named) or "/" in cache_tag or os.path.islink(f"{folder}/__pycache__")
    if not writable or strays:
        return {**result, "state": state, "method": "hook"}
    entry: Entry = {"kind": "path", "phase": "files", "as_named": True}
    entries: list[Entry] = [{**entry, "name": each, "follows": path} for each in bytecode(path, cache_tag)]
    entries.append({**entry, "name": path, "sha256": files.sha256(patched(source, patch)), "mark": patch["after"]})
    return {**result, "state": state, "method": "file", "entries": entries}


def unwanted(patches: list[Patch], runtime: dict[str, Any], user: str, diffs: str = "") -> list[str]:
    """The files and hooks of the loan's patch step that these patches and diffs of this runtime would not have made."""
    entries = [each for each in ledger.held().pending() if each["step"] == "patch"]
    mark = mark_of(diffs, runtime.get("path", ""))
    made = {(e["name"], e["mark"]) for e in entries if "mark" in e and "diffs" not in e}
    made |= {(e["name"], "diff") for e in entries if e.get("diffs", mark) != mark}
    made |= {(path.stem, "hook") for path in Path(layout.HOOK).glob("*.json")}
    for patch in patches:
        found = of_runtime(patch, runtime, user)
        if found["method"] == "hook" or not patch.get("by_hook"):
            made.discard((patch["name"], "hook") if found["method"] == "hook" else (found["file"], patch["after"]))
    return sorted(name for name, _ in made)


def apply(patch: Patch, entries: list[Entry]) -> None:
    *compiled, file = entries
    source, attributes = files.read(file["name"])
    if files.sha256(patched(source, patch)) != file["sha256"]:
        raise refusal("patch-unrecognised", f"{file['name']} has just changed", "Run invoke trial.patch again.")
    for entry in compiled:
        files.remove(entry["name"])
    del attributes["mtime_ns"]
    files.replace(file["name"], patched(source, patch), **attributes)
