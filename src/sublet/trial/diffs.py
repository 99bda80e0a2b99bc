"""A trial's own patches: unified diffs, read into the plain data that sublet_node.serving.hunks applies."""

import re
from pathlib import Path
from typing import Any

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

from sublet_node import reading

Diff = dict[str, Any]  # name; files, which are applied in order; and skipped

MOST_BYTES = 4 << 20
_NOTHING = "/dev/null"
# What comes before a package's name: git's prefix, an environment's folder, or a repository's folder of source.
_BEFORE_THE_PACKAGE = re.compile(r"(.*/(site|dist)-packages/|[abciow12]/)?((src|python)/)?")
# A repository's own folders. A careless wheel may have installed one of the same name.
_NEVER_INSTALLED = {"tests", "test", "docs", "examples", "benchmarks", "tools", "scripts"}


def is_diff(patch: str) -> bool:
    return "/" in patch or patch.endswith((".patch", ".diff"))


def read(path: Path) -> Diff:
    """Raises ValueError, in words that name the file."""
    try:
        text = reading.whole(path, MOST_BYTES).decode("utf-8-sig").replace("\r\n", "\n")
        changed = PatchSet.from_string(text.removesuffix("\n") + "\n")
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from error
    except (UnicodeError, UnidiffParseError) as error:
        raise ValueError(f"{path} is not a whole unified diff: {str(error).strip()[:200]}") from error
    if not changed:
        raise ValueError(f"{path} is not a unified diff; for a pull request, download its URL with .diff added")
    files, skipped = [], []
    for file in changed:
        old, new = (_installed_name(each, path) for each in (file.source_file, file.target_file))
        top, _, inner = (new or old or "").partition("/")
        if file.is_binary_file or not (inner and top.isidentifier()) or top in _NEVER_INSTALLED:
            skipped.append(new or old)
            continue
        hunks = [
            {
                "header": f"@@ -{hunk.source_start},{hunk.source_length} +{hunk.target_start},{hunk.target_length} @@",
                "start": hunk.source_start - bool(hunk.source_length),
                "lines": [
                    line.line_type + line.value.removesuffix("\n")
                    for line in hunk
                    if line.is_context or line.is_added or line.is_removed
                ],
            }
            for hunk in file
        ]
        is_renamed = "rename from " in str(file.patch_info)  # diff -u x.py.orig x.py names two files, and means one.
        source = old and (old if is_renamed or not new else new)
        files.append({"from": source, "to": new, "hunks": hunks})
    if not files:
        raise ValueError(f"{path} changes no file of a Python package; its paths must look like a/vllm/config.py")
    return {"name": path.name, "files": files, "skipped": skipped}


def _installed_name(given: str, diff: Path) -> str | None:
    """Such as vllm/config.py."""
    if given == _NOTHING:
        return None
    name = _BEFORE_THE_PACKAGE.sub("", given.strip('"').removeprefix("./"), count=1)
    if {"", ".", ".."} & set(name.split("/")) or "\0" in name:
        raise ValueError(f"{diff} names {given!r}, which is not inside an installed package")
    return name
