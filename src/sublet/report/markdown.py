"""A document as Markdown."""

import re
from collections.abc import Callable, Iterator

from sublet.report.document import Chart, Code, Items, Part, Section, Table, Text


def render(document: Section, keep: Callable[[Chart], str]) -> str:
    """`keep` stores a chart, and gives its file's name."""
    return "\n\n".join(filter(None, _blocks(document, 1, keep))) + "\n"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~]|\b_|_\b|^[#+-](?= )", r"\\\g<0>", " ".join(text.split()))


def _blocks(part: Part, depth: int, keep: Callable[[Chart], str]) -> Iterator[str]:
    match part:
        case Section(title, parts, source):
            yield f"{'#' * depth} {_plain(title)}" + f" ({source})" * bool(source)
            for each in parts:
                yield from _blocks(each, depth + 1, keep)
        case Text(text, stands_out):
            yield f"> **{_plain(text)}**" if stands_out else _plain(text)
        case Items(items):
            yield "\n".join(f"- {_plain(each)}" for each in items)
        case Code(text):
            fence = max(re.findall("`+", text + " ``"), key=len) + "`"
            yield f"{fence}\n{text.rstrip()}\n{fence}"
        case Chart(description):
            yield f"![{_plain(description)}]({keep(part)})"
        case Table([header, *rows], left, estimated):
            rule = ["---" if column < left else "--:" for column in range(len(header))]
            marked = ([f"*{_plain(c)}*" if n in estimated else _plain(c) for n, c in enumerate(row)] for row in rows)
            yield "\n".join(f"| {' | '.join(row)} |" for row in (list(map(_plain, header)), rule, *marked))
