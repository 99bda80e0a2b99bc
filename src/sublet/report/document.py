"""What a report is made of. All text is plain: each writer escapes it, so no model or log can add markup."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

# Where a section's figures come from.
Source = Literal["measured", "estimated", "published", "inferred", ""]


@dataclass(frozen=True)
class Text:
    text: str
    stands_out: bool = False


@dataclass(frozen=True)
class Items:
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[str]]  # the header first
    left: int = 1  # the columns that hold words, and not figures
    estimated: Sequence[int] = ()  # columns


@dataclass(frozen=True)
class Chart:
    description: str
    svg: bytes


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence["Part"] = field(default_factory=list)
    source: Source = ""
    folded: bool = False


Part = Text | Items | Code | Table | Chart | Section
