"""The parts of someone's YAML, each refused by name if it is not of the kind that is needed."""

import json
from pathlib import Path
from typing import Any

from sublet import yaml_file
from sublet.recipes.draft import unusable


def load(path: Path) -> Any:
    try:
        root = yaml_file.parse(path, repeats=True)
        for keys in ("env.*", "model.base_env.*", "model.min_vllm_version", "model_revision", "revision"):
            yaml_file.keep_as_text(root, *keys.split("."))
        return yaml_file.build(root)
    except yaml_file.Unusable as error:
        raise unusable(f"{path}{error}") from error


def mapping(holder: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(found := holder.get(key) or {}, dict):
        raise unusable(f"{key} must be a mapping, not {text(found)[:80]!r}")
    return {str(name): value for name, value in found.items()}


def items(holder: dict[str, Any], key: str) -> list[Any]:
    found = holder.get(key) or []
    return found if isinstance(found, list) else [found]


def text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str).strip('"')


def variables(holder: dict[str, Any], key: str) -> dict[str, str]:
    """A mapping, or a list of NAME=VALUE."""
    if isinstance(holder.get(key), list):
        return {name: value for name, _, value in (text(each).partition("=") for each in holder[key])}
    return {name: text(value) for name, value in mapping(holder, key).items() if value is not None}
