"""Reads YAML that a person wrote, and refuses what would mislead or hang the reader."""

from pathlib import Path

import yaml

from sublet_node import reading

MOST_BYTES = 1 << 20
MOST_VALUES = 50_000
MOST_DEPTH = 50
_STRAYS = {
    b"\t": "replace the tab with spaces",
    "\N{NO-BREAK SPACE}".encode(): "replace the no-break space with a plain one",
    b"```": "remove the Markdown fence",
}


class Unusable(Exception):
    """In words that follow the file's name."""


def parse(path: Path, repeats: bool = False) -> yaml.Node | None:
    """Builds no values, so any tag will do. With `repeats`, a key may be given twice."""
    try:
        content = reading.whole(path, MOST_BYTES)
        _check_size(content)
        root: yaml.Node | None = yaml.compose(content, yaml.SafeLoader)
        if root and not repeats:
            _check_keys(root)
    except yaml.MarkedYAMLError as error:
        raise Unusable(_at_line(error) + _stray_character(content, error)) from error
    except reading.Unfit as error:
        raise Unusable(f" {error.why}") from error
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise Unusable(f" cannot be read: {error}") from error
    return root


def build(root: yaml.Node | None) -> object:
    try:
        return root and yaml.SafeLoader("").construct_document(root)
    except yaml.MarkedYAMLError as error:
        raise Unusable(_at_line(error)) from error
    except (AttributeError, KeyError, ValueError) as error:
        raise Unusable(f" cannot be read: {error}") from error


def keep_as_text(root: yaml.Node | None, *keys: str) -> None:
    """YAML would read 3.10 as 3.1, and a short commit of digits as a number. A key of * stands for each."""
    if keys:
        for name, value in root.value if isinstance(root, yaml.MappingNode) else []:
            if keys[0] in (name.value, "*"):
                keep_as_text(value, *keys[1:])
    elif isinstance(root, yaml.ScalarNode) and root.tag.endswith((":int", ":float", ":timestamp", ":bool")):
        root.tag = "tag:yaml.org,2002:str"


def _at_line(error: yaml.MarkedYAMLError) -> str:
    return f", line {error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}"


def _stray_character(content: bytes, error: yaml.MarkedYAMLError) -> str:
    """One that is hard to see, on that line or the one before."""
    at = error.problem_mark.line if error.problem_mark else 0
    near = content.splitlines()[max(at - 1, 0) : at + 1]
    return next((f"; {advice}" for stray, advice in _STRAYS.items() if any(stray in line for line in near)), "")


def _check_size(content: bytes) -> None:
    """An alias counts as all that it stands for, and long text as many values."""
    count, anchored = 0, dict[str | None, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise Unusable(f" has an alias, *{event.anchor}, inside its own anchor")
            count += anchored.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = 1 + len(event.value) // 100
            count += anchored[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = count - before
        if count > MOST_VALUES:
            raise Unusable(f" holds more than the limit of {MOST_VALUES:,} values, with its aliases expanded")
        if len(opened) > MOST_DEPTH:
            raise Unusable(f" is nested deeper than the limit of {MOST_DEPTH} levels")


def _check_keys(root: yaml.Node) -> None:
    """Plain YAML keeps the last of two equal keys and says nothing."""
    nodes = [root]
    for node in nodes:
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    if key.value in seen:
                        raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                    seen.add(key.value)
                nodes.append(value)
