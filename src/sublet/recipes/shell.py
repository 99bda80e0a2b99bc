"""Splits shell text into commands and words. It expands only what the text itself has set, and runs nothing."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from sublet.recipes.draft import unusable

MOST_EXPANSION = 1 << 20
_COMMAND = r"\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`"
_EXPANSION = rf"{_COMMAND}|\$\{{[^{{}}]*\}}|\$[A-Za-z_]\w*|\$[@*\d]"
# A page's code block often has spaces or a comment after a backslash.
_GAP = re.compile(
    r"(?:[^\S\n]|\\[ \t]*(?:[ \t]#[^\n]*)?(?:\n|\Z)|`#[^`]*`|#[^\n]*|\d*(?:&?>>?|<)&?[ \t]*[\w./$~-]+(?=[\s;&|]|\Z))+"
)
_END = re.compile(r"[\n;&|()]")
_PART = re.compile(
    rf"""'(?P<single>[^']*)'|"(?P<double>(?:{_COMMAND}|\\.|[^"\\])*+)"|(?P<expansion>{_EXPANSION})"""
    r"""|\\(?P<escaped>\S|[ \t](?![ \t]*(?:\n|\Z|#)))|(?P<plain>[^\s'"\\;&|()`$]+|\$)""",
    re.DOTALL,
)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


class Unexpanded(str):
    """A word of which only a shell could know the value. It keeps its text."""


@dataclass
class Command:
    words: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)  # what is exported by then, and set before its first word


def commands(text: str) -> list[Command]:
    """Those that run a program."""
    text = re.sub(r"(?m)^\s*(```.*|[$%] (?=\S))", "", text.replace("\r\n", "\n"))
    text = re.sub(r"(?<=\s)[\N{EM DASH}\N{EN DASH}]-?(?=[a-z])", "--", text)
    known: dict[str, str] = {}
    exported: dict[str, str] = {}
    found: list[Command] = []
    for words in _lines(text, known):
        is_export, own = words[0] == "export", dict[str, str]()
        words = words[is_export:]
        while words and ((given := _ASSIGNMENT.fullmatch(words[0])) or words[0] in ("env", "sudo", "exec", "nohup")):
            own |= {given[1]: type(words[0])(given[2])} if given else {}
            words = words[1:]
        if is_export or not words:
            known |= own
            exported |= {name: known[name] for name in [*own, *words] if is_export and name in known}
        elif words[0].startswith("-") and found:  # Its backslash was lost.
            found[-1].words += words
        else:
            found.append(Command(words, exported | own))
    return found


def split(text: str) -> list[str]:
    return [word for words in _lines(text, {}) for word in words]


def _lines(text: str, known: dict[str, str]) -> Iterator[list[str]]:
    words: list[str] = []
    at = 0
    while at < len(text):
        if gap := _GAP.match(text, at):
            at = gap.end()
        elif _END.match(text, at):
            yield from [words] if words else []
            words, at = [], at + 1
        else:
            word, at = _word(text, at, known)
            words.append(word)
    yield from [words] if words else []


def _word(text: str, at: int, known: dict[str, str]) -> tuple[str, int]:
    if text[at] == "{":
        with suppress(ValueError, RecursionError):  # JSON whose quotes were left out.
            _, end = json.JSONDecoder().raw_decode(text, at)
            return text[at:end], end
    parts: list[str] = []
    while part := _PART.match(text, at):
        at = part.end()
        if part["double"] is not None:
            pieces = re.split(rf'(\\[$`"\\\n]|{_EXPANSION})', part["double"])
            parts += [_expanded(each, known) if number % 2 else each for number, each in enumerate(pieces)]
        else:
            parts.append(_expanded(part[0], known) if part["expansion"] else part[str(part.lastgroup)])
        if sum(map(len, parts)) > MOST_EXPANSION:
            raise unusable(f"A word is longer than the limit of {MOST_EXPANSION >> 20} MiB")
    if text[at : at + 1] in ("'", '"', "`") or not parts:
        line = text.count("\n", 0, at) + 1
        raise unusable(f"Line {line} of the command has a {text[at]} that is never closed", "Paste the whole command.")
    return (Unexpanded if any(isinstance(each, Unexpanded) for each in parts) else str)("".join(parts)), at


def _expanded(text: str, known: dict[str, str]) -> str:
    if text.startswith("\\"):
        return text[1:].strip("\n")
    if variable := re.fullmatch(r"\$\{?([A-Za-z_]\w*)(?::?[-=]([^$`]*))?\}?", text.removesuffix("}")):
        name, default = variable.groups()
        if name in known or default is not None:
            return known.get(name, default)
    return Unexpanded(text)
