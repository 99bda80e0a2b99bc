"""What a manifest may hold. One can come from a hub, an archive or another node, and root writes what it names."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Sequence
from typing import Any

from .. import files
from ..findings import refusal

Manifest = dict[str, Any]
File = dict[str, Any]  # name, size and sha256, which is None in a copy that is sent ahead of its hashes


def is_wanted(include: Sequence[str], exclude: Sequence[str], name: str) -> bool:
    """A name that ends in a slash is a folder's, which is wanted if anything in it may be."""

    def matches(patterns: Sequence[str]) -> bool:
        return any(fnmatch.fnmatchcase(name, each + "*" * each.endswith("/")) for each in patterns)

    return (name.endswith("/") or matches(include or ["*"])) and not matches(exclude)


def confine(names: Sequence[str]) -> None:
    for name in names:
        if "\0" in name or {"", ".", ".."} & set(name.split("/")):
            raise refusal("checkpoint-source", f"{name!r} would leave its folder", "Use another source.")


def is_our_folder(name: str) -> bool:
    return bool(re.fullmatch(r"[\w.-]*-[0-9a-f]{12}", name))


def validate(manifest: Manifest) -> None:
    if not is_our_folder(manifest["folder"]):
        raise refusal(
            "checkpoint-source", f"{manifest['folder']!r} is not one of sublet's folders", "Use another source."
        )
    confine([file["name"] for file in manifest["files"]])


def of_record(record: dict[str, Any]) -> Manifest:
    """Without what is true of one copy alone."""
    return {name: value for name, value in record.items() if name not in ("path", "partial", "in_place")}


def label(manifest: Manifest) -> str:
    return str(manifest["folder"].rpartition("-")[0])


def unhashed(manifest: Manifest) -> Manifest:
    """The same checkpoint, as it was listed before its source had been hashed."""
    listed = [{**file, "sha256": None} for file in manifest["files"]]
    return {**manifest, "files": listed, "folder": f"{label(manifest)}-{files.fingerprint(listed)}"}
