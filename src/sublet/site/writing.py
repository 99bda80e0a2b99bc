"""Files with comments, for a person to go on editing."""

import textwrap
from pathlib import Path
from typing import Any

import yaml

from sublet import wording
from sublet_node.findings import refusal

WIDTH = 110


def inline(value: Any) -> str:
    """On one line, and quoted only where YAML would misread it."""
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=1 << 20).strip()[1:-1]


def comment(text: str, indent: str = "") -> list[str]:
    """What a node reports may hold a line break, which would end the comment."""
    printable = "".join(letter if letter.isprintable() else " " for letter in wording.usable(text))
    return textwrap.wrap(
        printable,
        WIDTH,
        initial_indent=f"{indent}# ",
        subsequent_indent=f"{indent}#   ",
        break_on_hyphens=False,
        break_long_words=False,
    )


def create(path: Path, lines: list[str]) -> None:
    """Never over a file that exists."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join([*["---"] * (path.suffix == ".yml"), *lines, ""]))
    except OSError as error:
        raise refusal(
            "bad-argument", f"{path} cannot be made: {error.strerror}", "Give another --inventory."
        ) from error
