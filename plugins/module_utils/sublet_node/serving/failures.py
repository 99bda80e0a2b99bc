"""Finds the exceptions and crashes among a log's lines, each in words that say what went wrong."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

LONGEST = 600
_LONGEST_LINE = 2000
_FAILURE = re.compile(
    r"\b[\w.]{0,80}(Error|Exception)(: .*|:?$)|Fatal Python error: .*|\berror: .*"
    r"|\*\*\* SIG(SEGV|ABRT|BUS|ILL|FPE) received|Segfault encountered|Segmentation fault|Bus error|Illegal instruction"
)
# It is many times faster, and few lines have it.
_HINT = re.compile("rror|Exception|SIG|Seg|Illegal")
_HARMLESS = re.compile(r"\b(DEBUG|INFO|WARNING)\b")
_PREFIX = re.compile(r"^.{0,200}(\bpid=\d+[^)]{0,40}\)|\[[\w/]+\.py:\d+\]|\[rank\d+\]:)")
_PROCESS = re.compile(r"\bpid=\d+|\[rank\d+\]")
_TRACEBACK = "Traceback (most recent call last)"
# Several workers write to one log, so a traceback's next line may be this far away.
_NEARBY_LINES = 40


def is_harmless(line: str, at: int) -> bool:
    """Whether the words at that position were logged as a warning or less."""
    return bool(_HARMLESS.search(line, 0, at))


def without_prefix(line: str) -> str:
    return _PREFIX.sub("", line).strip()


def found_in(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Each with its line's index. An error that is only mentioned, before any traceback, was probably survived."""
    starts = (n for n, line in enumerate(lines) if _TRACEBACK in line and not is_harmless(line, line.find(_TRACEBACK)))
    first, mentioned = next(starts, 0), []
    for index, line in enumerate(lines):
        found = _HINT.search(line) and _FAILURE.search(line[:_LONGEST_LINE])
        if not found or is_harmless(line, found.start()):
            continue
        is_bare, starts_its_line = found[1] and found[2] in ("", ":"), without_prefix(line).startswith(found[0])
        if is_bare and not starts_its_line:  # such as `except OSError:` in a traceback
            continue
        words = _with_its_source(lines, index, found[0]) if is_bare else _with_its_detail(lines, index, found[0])
        if index < first and found[1] and not starts_its_line:
            mentioned.append((index, words[:LONGEST]))
        else:
            yield index, words[:LONGEST]
    yield from mentioned


def _of_its_process(line: str, others: Sequence[str]) -> Iterator[str]:
    texts = (without_prefix(each) for each in others if _PROCESS.findall(each)[:2] == _PROCESS.findall(line)[:2])
    return (text for text in texts if text.strip("^~"))


def _with_its_source(lines: Sequence[str], index: int, name: str) -> str:
    """An exception without a message says nothing, but the line that raised it does."""
    source = next(_of_its_process(lines[index], lines[max(0, index - _NEARBY_LINES) : index][::-1]), "")
    return f"{name.rstrip(':')} at {source}" if source else name


def _with_its_detail(lines: Sequence[str], index: int, words: str) -> str:
    """pydantic only counts its errors on the first line. A field's name may have a line of its own."""
    if not re.search(r"ValidationError: \d+ validation error", words):
        return words
    after = _of_its_process(lines[index], lines[index + 1 : index + _NEARBY_LINES])
    detail = next(after, words)
    return (detail if " " in detail else f"{detail}: {next(after, '')}").partition(" [type=")[0]
