"""What a trial's flags name beside its model, and the paths by which the nodes know each."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sublet.checkpoint import contents
from sublet.trial import Model, Trial, named
from sublet_node import layout

# Of a repository that is named for its tokenizer or its configuration, the weights are left behind.
_SETTINGS = ["*.json", "*.txt", "*.model", "*.model.v*", "*.tiktoken", "*.jinja", "*.py"]
_NOT_SETTINGS = ["*.index.json", "onnx/", "original/", "runs/"]


@dataclass(frozen=True)
class Companion:
    """A folder that is staged as the weights are."""

    model: Model
    holds: named.Kind

    @property
    def key(self) -> str:
        return contents.key(self.model)

    @property
    def link(self) -> str:
        """It keeps its name, from which vLLM guesses a draft model's method."""
        label = re.sub(r"[^\w.-]+", "-", Path(self.model.source).name, flags=re.ASCII)[:80]
        return f"{layout.COMPANIONS}/{label}-{self.key}"


@dataclass
class Shipment:
    flags: dict[str, Any] = field(default_factory=dict)  # with the nodes' paths
    files: dict[str, Path] = field(default_factory=dict)  # by their paths on the nodes
    companions: dict[str, Companion] = field(default_factory=dict)  # by key
    unstaged: dict[str, str] = field(default_factory=dict)  # the flag of each folder that workers must find themselves


def of_run(run: Trial) -> Shipment:
    shipment = Shipment()

    def place(each: named.Named) -> str:
        if each.value == run.model.source and each.kind != "file" and each.revision in (None, run.model.revision):
            return layout.MODEL
        is_here = each.value.startswith("/") and (os.path.isfile if each.kind == "file" else os.path.isdir)(each.value)
        if each.value.startswith(f"{layout.RUN}/"):
            return each.value
        if not (is_here or each.is_hub_id):
            if each.value.startswith("/") and each.kind in ("adapter", "checkpoint"):
                shipment.unstaged[each.value] = each.flag
            return each.value
        if each.kind == "file":
            path = f"{layout.RUN}/{each.flag}/{Path(each.value).name}"
            shipment.files[path] = Path(each.value)
            return path
        include, exclude = (_SETTINGS, _NOT_SETTINGS) if each.kind == "settings" else ([], [])
        model = Model.model_construct(
            source=each.value, revision=each.revision or "main", include=include, exclude=exclude
        )
        companion = Companion(model, each.kind)
        return shipment.companions.setdefault(companion.key, companion).link

    shipment.flags = named.rewritten(run.flags(), place)
    return shipment


def of_trial(trial: Trial) -> list[Companion]:
    """For the smoke run and the full one together."""
    return list((of_run(trial.as_run()).companions | of_run(trial.as_run(smoke=True)).companions).values())


def checkable(argv: Sequence[str]) -> list[str]:
    """A parser looks for a chat template's file, and ours is not on the node until the server starts.

    A GGUF's name is not known until it is staged, and is no reason to check the flags again.
    """
    stand_ins = {"--chat-template": "{{ messages }}", "--chat-template-file": os.devnull, "--model": layout.MODEL}
    return [
        stand_ins.get(before, word) if word.startswith(f"{layout.RUN}/") else word
        for before, word in zip(["", *argv], argv, strict=False)
    ]
