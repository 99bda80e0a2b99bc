"""The command by which an owner says whether a script is running, and the ways in which it is commonly wrong."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any, Union

from .. import layout, system
from ..machine import processes

Command = Union[str, Sequence[Any]]

# These name a resident's files on their command lines without being it.
ONLOOKERS = frozenset(
    {"cat", "emacs", "grep", "journalctl", "less", "logger", "more", "nano", "nvim", "pgrep", "sleep", "tail", "tee"}
    | {"vi", "vim", "vim.basic", "watch"}
)
_ALWAYS_YES = re.compile(r"(?:^(?!exit)|\|\||;)\s*(?:(?:/\S*/)?true|:|exit 0|echo\b[^;&|]*)\s*;?\s*$")
_LISTS = re.compile(r"(?:sudo +)?(?:\S*/)?(?:pgrep|pidof|ps [^|]*\| *e?grep)\b[^|;&]*(?:\| *(?:e?grep|head)\b[^|;&]*)*")
_COUNTS = re.compile(r" (?:-[a-z]*c[a-z]*|--count)\b")
_ENDS_IN_A_FILTER = re.compile(r"[^|]\|\s*(?:head|tail|wc|awk|cut|sort|tr|sed)\b[^|;&)`]*$")
# grep is among the processes that ps lists, unless it is left out or its pattern cannot match itself.
_FINDS_ITSELF = re.compile(r"\bps [^|]*\| *e?grep(?![^;&]*(?: -\w*v|\[| -\w*x|\^))")


def line_of(command: Command) -> str:
    argv = system.shell(command)
    return argv[2] if system.is_shell_line(argv) else " ".join(argv)


def cannot_say_no(command: Command) -> bool:
    line = line_of(command).strip()
    ends_well = _ALWAYS_YES.search(line) or _ENDS_IN_A_FILTER.search(line)
    return bool((ends_well and not re.search(r"\bexit [1-9]|set -e|pipefail", line)) or _FINDS_ITSELF.search(line))


def looks_at_processes(command: Command) -> bool:
    """Such a test passes as soon as the resident has started, and not only once it answers."""
    return bool(re.search(r"\b(pgrep|pidof|ps|kill)\b|pid", line_of(command)))


def ask(command: Command, user: str | None) -> tuple[bool, set[int]]:
    """Its answer, and the processes that it lists. A yes for none but itself, onlookers or ours counts as no."""
    done, ours = system.run_as(user, system.shell(command)), system.group_id(layout.GROUP)
    # `pgrep raylet` also finds ours, and the stop command that goes with it would end the trial.
    leading = map(int, re.findall(r"^\d+\b", done.stdout, re.MULTILINE))
    if done.returncode or (ours is not None and set(map(system.group_of_process, leading)) - {None} == {ours}):
        return False, set()
    listed = _listed(line_of(command), done.stdout)
    theirs = {
        each.pid
        for each in filter(None, map(processes.read, listed - {os.getpid()}))
        if each.name not in ONLOOKERS and (ours is None or system.group_of_process(each.pid) != ours)
    }
    return bool(theirs or not listed), theirs


def _listed(line: str, output: str) -> set[int]:
    """Only from commands that are known to print process ids: another's 200 is an HTTP status."""
    line = re.sub(r"'[^']*'|\"[^\"]*\"", "''", _ALWAYS_YES.sub("", line)).strip()
    if not _LISTS.fullmatch(line) or _COUNTS.search(line):
        return set()
    found: set[int] = set()
    for words in map(str.split, output.splitlines()):
        numbers = [int(word) for word in words[:2] if word.isdecimal()]
        found.update(map(int, words) if all(map(str.isdecimal, words)) else numbers[:1])
    return found
