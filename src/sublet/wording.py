"""Our own advice, and pydantic's complaints, in words that the operator can use."""

import os
import re
from collections.abc import Mapping
from typing import Any

from sublet import paths
from sublet_node.findings import Finding, advice

_KEYS = "give keys under it, each as `name: value`"
_GIVE = {
    "dict": _KEYS,
    "model": _KEYS,
    "list": "give a list, such as [a, b]",
    "tuple": "give a list, such as [a, b]",
    "int": "give a whole number",
    "float": "give a number",
    "finite": "give a number",
    "bool": "give true or false",
    "string": "give text, in quotes if it looks like something else",
    "path": "give a path",
    "date": "give a date, as YYYY-MM-DD",
}
_BOUNDS = {
    "greater_than": "give more than {gt}",
    "greater_than_equal": "give {ge} or more",
    "less_than": "give less than {lt}",
    "less_than_equal": "give {le} or less",
    "literal_error": "give {expected}",
    "string_pattern_mismatch": "give text that matches {pattern}",
}
_WHOLE = {
    "missing": "this key is needed",
    "extra_forbidden": "there is no such key",
    "too_short": "it is empty, or has too few items",
    "string_too_short": "it is empty",
    "too_long": "it has more than {max_length} items",
    "string_too_long": "it has more than {max_length} characters",
}


def usable(text: str) -> str:
    """With the command that the operator is using, and paths to our pages that they can open."""

    def located(named: re.Match[str]) -> str:
        page = paths.home() / named[0]
        return os.path.relpath(page) if page.is_relative_to(paths.site()) else str(page)

    return re.sub(r"(?<![\w/.-])(docs|runbooks)(/[\w-]+)?/[\w-]+\.md", located, advice(text))


def finding(found: Finding) -> str:
    """With paths to our pages that the operator can open. Its message may quote the user, and stays as it is."""
    said, lead, rest = str(found).rpartition("\n  Fix: ")
    return said + lead + usable(rest)


def problem(error: Mapping[str, Any]) -> str:
    """One item of a ValidationError's `errors()`, after the key that it is about."""
    kind, about, given = error["type"], error.get("ctx", {}), error["input"]
    if kind in _WHOLE:
        said = _WHOLE[kind].format(**about)
    elif wanted := _BOUNDS[kind].format(**about) if kind in _BOUNDS else _GIVE.get(kind.partition("_")[0]):
        shown = {dict: "keys", list: "a list", type(None): "nothing"}.get(type(given), repr(given)[:60])
        said = f"{wanted}, not {shown}"
    else:
        said = error["msg"].removeprefix("Value error, ")
    key = ".".join(str(each) for each in error["loc"] if each != "[key]")
    return f"{key}: {said}" if key else said
