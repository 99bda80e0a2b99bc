"""The files and second models that flags name, wherever in a flag's value they stand."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationInfo

from sublet.trial.values import HUB_ID, beside_trial
from sublet_node import reading

Kind = Literal["file", "settings", "adapter", "checkpoint"]

MOST_FILE_BYTES = 16 << 20
_PLAIN: dict[str, Kind] = {
    "chat-template": "file",
    "chat-template-file": "file",
    "tool-parser-plugin": "file",
    "reasoning-parser-plugin": "file",
    "log-config-file": "file",
    "tokenizer": "settings",
    "hf-config-path": "settings",
    "generation-config": "settings",
    "speculative-config.model": "checkpoint",
}
_REVISIONS = {"tokenizer": "tokenizer-revision", "speculative-config.model": "speculative-config.revision"}


@dataclass(frozen=True)
class Named:
    flag: str
    kind: Kind
    value: str
    revision: str | None = None

    @property
    def is_hub_id(self) -> bool:
        """A word alone is a method or a keyword, such as ngram or auto, except for a tokenizer such as gpt2."""
        is_word = "/" not in self.value and self.flag != "tokenizer"
        return self.kind != "file" and not is_word and bool(HUB_ID.fullmatch(self.value))

    @property
    def is_path(self) -> bool:
        if self.flag.endswith("-plugin") and self.value.endswith(".py"):
            return True
        return not self.is_hub_id and ("/" in self.value or self.value.startswith((".", "~")))


def rewritten(flags: Mapping[str, Any], change: Callable[[Named], str]) -> dict[str, Any]:
    """With each name replaced by what `change` gives for it."""
    new = dict(flags)
    for flag, kind in _PLAIN.items():
        value, revision = flags.get(flag), flags.get(_REVISIONS.get(flag, ""))
        is_template_itself = flag == "chat-template" and any(each in str(value) for each in "{}\n")
        if value and isinstance(value, str) and not is_template_itself:
            new[flag] = change(Named(flag, kind, value, revision and str(revision)))
    if draft := flags.get("speculative-config"):
        new["speculative-config"] = _in_mapping(draft, "model", "speculative-config", "checkpoint", change)
    if adapters := flags.get("lora-modules"):
        is_list = isinstance(adapters, list)
        changed = [_adapter(each, change) for each in (adapters if is_list else [adapters])]
        new["lora-modules"] = changed if is_list else changed[0]
    return new


def _adapter(given: Any, change: Callable[[Named], str]) -> Any:
    if isinstance(given, str) and "=" in given and not given.startswith("{"):
        name, _, path = given.partition("=")
        return f"{name}={change(Named('lora-modules', 'adapter', path))}"
    return _in_mapping(given, "path", "lora-modules", "adapter", change)


def _in_mapping(given: Any, key: str, flag: str, kind: Kind, change: Callable[[Named], str]) -> Any:
    """`given` may be JSON text, which stays as it was written unless the name changes."""
    mapping = given
    with suppress(TypeError, ValueError):
        mapping = json.loads(given)
    if not isinstance(mapping, dict) or not mapping.get(key) or not isinstance(mapping[key], str):
        return given
    revision = mapping.get("revision")
    new = change(Named(flag, kind, mapping[key], revision and str(revision)))
    return given if new == mapping[key] else {**mapping, key: new}


def anchored(flags: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    """With relative paths taken from the trial file's folder. An absolute one may be on the nodes alone."""

    def anchor(named: Named) -> str:
        path = Path(named.value) if named.value.startswith("/") else beside_trial(Path(named.value), info)
        if not (os.path.isfile if named.kind == "file" else os.path.isdir)(path):
            if named.is_path and not named.value.startswith("/"):
                raise ValueError(f"{named.flag}: there is no {'file' if named.kind == 'file' else 'folder'} {path}")
            return named.value
        try:
            if named.kind == "file":
                reading.whole(path, MOST_FILE_BYTES)
        except OSError as error:
            raise ValueError(f"{named.flag}: {path} cannot be read: {error.strerror}") from error
        return str(path)

    return rewritten(flags, anchor)
