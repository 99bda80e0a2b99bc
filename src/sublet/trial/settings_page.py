"""docs/reference/settings.md, from the schemas that own the settings. Run as a module, this prints it."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import yaml
from pydantic import BaseModel

from sublet import paths
from sublet.measure.protocol import Protocol
from sublet.sweep.file import Sweep
from sublet.trial import Trial

Schema = dict[str, Any]
Row = tuple[str, ...]

# JSON Schema's names, then Ansible's. A raw option's description says what it takes.
_TYPES = {"string": "text", "integer": "integer", "boolean": "boolean", "array": "list", "object": "mapping"}
_TYPES |= {"str": "text", "int": "integer", "bool": "boolean", "list": "list", "dict": "mapping", "raw": "text or list"}

_PAGE = """\
# Settings

<!-- Generated from the schemas: python -m sublet.settings_page > docs/reference/settings.md -->

A dot in a key is a level of nesting, and `[]` is each item of a list. An unknown key, or an unknown `sublet_*`
variable, is an error.

## A trial

In [a trial file](../how-to/write-a-trial.md). See also [sources](../how-to/manage-weights.md#sources),
[the runtime](engines.md#the-runtime), [the lease](lease.md#how-long) and
[waiving](../how-to/diagnose.md#waiving).

{trial}

## A benchmark

Flags of [`trial.bench`](../how-to/measure.md#the-benchmark).

{bench}

## A sweep

In [a sweep file](../how-to/find-the-fastest.md#the-sweep-file).

{sweep}

## A node

Host variables of [the inventory](../how-to/describe-machines.md#the-inventory). See also [residents](residents.md),
[the lease](lease.md), [checkpoints](../how-to/manage-weights.md) and
[declared hardware](../how-to/check-the-fit.md#hardware).

{host}

## The roles

Also host variables, for a slow or unusual fleet.

{roles}
"""


def _row(key: str, kind: str, choices: Iterable[Any], required: bool, default: Any, meaning: str) -> Row:
    shown = f"`{default if isinstance(default, str) else json.dumps(default)}`"
    shown = "required" if required else "" if default in (None, [], {}) else shown
    return f"`{key}`", ", ".join(f"`{each}`" for each in choices) or kind, shown, meaning


def _resolved(field: Schema, definitions: Schema) -> Schema:
    """One schema for a field that may be null or refer to a model."""
    field = field.get("anyOf", [{}])[0] | field
    return {**definitions.get(field.get("$ref", "").rpartition("/")[2], {}), **field}


def _fields(model: Schema, definitions: Schema, prefix: str = "") -> Iterator[Row]:
    required = model.get("required", [])
    for name in sorted(model.get("properties", {}), key=lambda name: name not in required):
        field = _resolved(model["properties"][name], definitions)
        kind = _TYPES[field["type"]]
        default = None if "properties" in field else field.get("default")
        if [each.get("type") for each in field.get("anyOf", [])] == ["string", "integer"]:  # a ByteSize
            kind, default = "size", default and f"{default / 2**30:g}GiB"
        elif "le" in field:  # Behind a validator, pydantic keeps its own names for the bounds.
            kind = f"{field['ge']} to {field['le']}"
        choices = field.get("enum", [field["const"]] if "const" in field else [])
        yield _row(prefix + name, kind, choices, name in required, default, field["description"])
        if "properties" in field:
            yield from _fields(field, definitions, f"{prefix}{name}.")
        elif isinstance(values := field.get("additionalProperties"), dict) and values.get("$ref"):
            yield from _fields(_resolved(values, definitions), definitions, f"{prefix}{name}.NAME.")


def _model(model: type[BaseModel]) -> Iterator[Row]:
    schema = model.model_json_schema()
    return _fields(schema, schema.get("$defs", {}))


def _options(options: Schema, prefix: str = "") -> Iterator[Row]:
    for name, option in options.items():
        kind, choices, required = _TYPES[option["type"]], option.get("choices", []), option.get("required", False)
        yield _row(prefix + name, kind, choices, required, option.get("default"), option["description"])
        yield from _options(option.get("options", {}), f"{prefix}{name}{'[]' * (option['type'] == 'list')}.")


def _table(rows: Iterable[Row]) -> str:
    lines = [("Key", "Takes", "Default", "Meaning"), ("---",) * 4, *rows]
    return "\n".join(f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |" for line in lines)


def page() -> str:
    files = sorted(paths.home().glob("roles/*/meta/argument_specs.yml"))
    entries = [entry for file in files for entry in yaml.safe_load(file.read_text())["argument_specs"].items()]
    return _PAGE.format(
        trial=_table(_model(Trial)),
        bench=_table((f"`--{key[1:].replace('_', '-')}", *rest) for key, *rest in _model(Protocol)),
        sweep=_table(_model(Sweep)),
        host=_table(row for name, entry in entries if name == "host" for row in _options(entry["options"])),
        roles=_table(row for name, entry in entries if name != "host" for row in _options(entry["options"])),
    )


if __name__ == "__main__":
    print(page(), end="")
