"""Applies a trial's diffs to text. A hunk may have moved, but all of its lines must be there, as with git apply."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Optional

from ..findings import Refusal, refusal
from ..records import Json

Texts = dict[str, Optional[str]]  # by a name such as vllm/config.py; None for a file that is not there


def packed(diffs: Sequence[Json]) -> str:
    """One word, since Ansible blanks each text of a hidden argument wherever it appears in a result."""
    return base64.b64encode(zlib.compress(json.dumps(diffs).encode())).decode() if diffs else ""


def unpacked(word: str) -> list[Json]:
    return list(json.loads(zlib.decompress(base64.b64decode(word)))) if word else []


def names_in(diffs: Sequence[Json]) -> list[str]:
    return sorted({name for diff in diffs for file in diff["files"] for name in (file["from"], file["to"]) if name})


def applied(diffs: Sequence[Json], installed: Mapping[str, str | None]) -> tuple[Texts, list[str]]:
    """The files that change, and what is worth saying. `installed` leaves out packages that are not installed."""
    texts, notes = dict(installed), []
    for diff in diffs:
        due = [file for file in diff["files"] if (file["to"] or file["from"]) in texts]
        if not due:
            package = (diff["files"][0]["to"] or diff["files"][0]["from"]).partition("/")[0]
            raise _refusal(diff, f"it changes {package}, which is not a package of this runtime")
        before = dict(texts)
        for file in due:
            _apply(diff, file, texts)
        skipped = [*diff["skipped"], *(file["to"] or file["from"] for file in diff["files"] if file not in due)]
        if skipped:
            more = f" and {len(skipped) - 5} more" * (len(skipped) > 5)
            notes.append(f"{diff['name']}: left out, as no installed source: {', '.join(skipped[:5])}{more}")
        if texts == before:
            notes.append(f"{diff['name']}: the runtime has it already")
    return {name: text for name, text in texts.items() if text != installed.get(name)}, notes


def _refusal(diff: Json, why: str) -> Refusal:
    fix = "Use the release that it was made for, make it again against this one, or take it out of patches."
    return refusal("patch-unrecognised", f"{diff['name']} does not apply: {why}", fix)


def _apply(diff: Json, file: Json, texts: Texts) -> None:
    old, new, hunks = file["from"], file["to"], file["hunks"]
    if old and texts.get(old) is None:
        if not new:
            return
        if old != new and texts[new] is not None:  # It has been renamed already.
            old = new
        elif not hunks or any(_side(hunk, "+") for hunk in hunks):
            raise _refusal(diff, f"there is no {old}")
    lines = (texts.get(old) or "").split("\n")
    lines, shift = lines if lines[-1] else lines[:-1], 0
    for number, hunk in enumerate(hunks, 1):
        before, after = _side(hunk, "+"), _side(hunk, "-")
        at, done = (_find(lines, each, hunk["start"] + shift) for each in (before, after))
        if after and done is not None and (at is None or (len(after) > len(before) and at - done in range(len(after)))):
            shift = done - hunk["start"] + len(after) - len(before)
        elif at is None:
            present = {line.rstrip() for line in lines}
            lacking = next((line for line in before if line.rstrip() not in present), None)
            why = "its lines are there, but not together" if lacking is None else f"no line is {lacking.strip()!r}"
            raise _refusal(diff, f"hunk {number} of {old} ({hunk['header']}): {why}")
        else:
            lines[at : at + len(before)] = after
            shift = at - hunk["start"] + len(after) - len(before)
    text = "".join(f"{line}\n" for line in lines)
    if new and new != old and texts[new] not in (None, text):
        raise _refusal(diff, f"it adds {new}, which is there already with other content")
    if not new and lines:
        raise _refusal(diff, f"it removes {old}, which has lines that the diff does not know")
    texts.update({name: value for name, value in ((old, None), (new, text)) if name})


def _side(hunk: Json, without: str) -> list[str]:
    return [line[1:] for line in hunk["lines"] if line[0] != without]


def _find(lines: Sequence[str], wanted: Sequence[str], near: int) -> int | None:
    """The nearest place. Editors and mail strip the ends of lines, so those are not compared."""
    have, want = [line.rstrip() for line in lines], [line.rstrip() for line in wanted]
    places = (at for at in range(len(have) - len(want) + 1) if have[at : at + len(want)] == want)
    return min(places, key=lambda at: abs(at - near), default=None)
