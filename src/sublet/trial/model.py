"""A trial's `model`: where its checkpoint is, and which of the files there belong to it."""

import glob
import os
import re
from pathlib import Path

from pydantic import Field, ValidationInfo, field_validator

from sublet.trial.values import HUB_ID, Patterns, Section, Text, beside_trial
from sublet_node.weights import gguf

ON_NODE = re.compile(r"(\w[\w.-]*):(/(?!/).*)", re.DOTALL)
_QUANTIZED = re.compile(r"(\w[\w.-]*/\w[\w.-]*):(\w[\w.-]*)")
_ANY_SHARD = "[0-9]" * 5


def _file_of(source: str) -> str:
    """Of a source that is one GGUF file, or one of a split set."""
    is_path = source.startswith("/") or ON_NODE.fullmatch(source)
    return os.path.basename(source) if is_path and source.endswith(gguf.SUFFIX) and not os.path.isdir(source) else ""


def _patterns(source: str) -> tuple[list[str], list[str]]:
    """Those that pick a GGUF source's files, and that keep out the rest."""
    if file := _file_of(source):
        shard = gguf.SHARD.fullmatch(file)
        return [f"{glob.escape(shard[1])}-{_ANY_SHARD}-of-{shard[3]}.gguf" if shard else glob.escape(file)], ["*/"]
    if named := _QUANTIZED.fullmatch(source):
        word = "".join(f"[{each.upper()}{each.lower()}]" if each.isalpha() else each for each in named[2])
        return [f"*[-._/]{word}.gguf", f"*[-._/]{word}-{_ANY_SHARD}-of-{_ANY_SHARD}.gguf"], ["*mmproj*"]
    return [], []


class Model(Section):
    # Before source, whose validator reads it.
    shared: bool = Field(
        default=False, description="Whether every GPU node mounts the source. It is then verified, and not copied."
    )
    source: Text = Field(
        description="A hub id, a folder on the controller, or `NODE:/folder`. For GGUF also a `.gguf` file in such a "
        "folder, the first of a split set, or one quantization of a hub repository, as in `org/repo:Q4_K_M`."
    )
    revision: Text = Field(
        default="main",
        description="A branch, tag or commit. It is resolved once and kept; to move on, give the new commit.",
    )
    include: Patterns = Field(
        default=[],
        validate_default=True,
        description="Patterns for the files to stage, such as `*.json`; with none, all are staged.",
    )
    exclude: Patterns = Field(
        default=[], validate_default=True, description="Patterns for the files to leave out, such as `original/`."
    )

    @field_validator("source")
    @classmethod
    def _folder_or_hub_id(cls, source: str, info: ValidationInfo) -> str:
        if info.data.get("shared"):
            if not source.startswith("/"):
                raise ValueError("with shared, give the absolute path at which the GPU nodes mount it")
            return os.path.normpath(source)
        if on_node := ON_NODE.fullmatch(source):
            return f"{on_node[1]}:{os.path.normpath(on_node[2])}"
        folder = beside_trial(Path(source), info)
        if source.endswith(gguf.SUFFIX) and not os.path.isdir(folder):  # A link in the hub's cache must keep its name.
            return str(beside_trial(Path(source).parent, info) / Path(source).name)
        if source.startswith(("/", ".", "~")) or os.path.isdir(folder):
            return str(folder)
        if not (HUB_ID.fullmatch(source) or _QUANTIZED.fullmatch(source)):
            raise ValueError(
                f"{source!r} is neither a folder nor a hub id; write ./folder, NODE:/folder or Qwen/Qwen3-8B"
            )
        return source

    @field_validator("include", "exclude")
    @classmethod
    def _with_those_of_the_source(cls, given: list[str], info: ValidationInfo) -> list[str]:
        include, exclude = _patterns(info.data.get("source", ""))
        if info.field_name == "exclude" and set(info.data.get("include", [])) - set(include):
            exclude = [each for each in exclude if each == "*/"]  # A projector may be among those that were added.
        return [*(each for each in (include if info.field_name == "include" else exclude) if each not in given), *given]

    @property
    def is_folder(self) -> bool:
        return self.folder.startswith("/")

    @property
    def node(self) -> str | None:
        """The one node that has the folder."""
        on_node = ON_NODE.fullmatch(self.source)
        return on_node[1] if on_node else None

    @property
    def choice(self) -> str:
        """The GGUF file or the quantization that the source names, if it does."""
        named = _QUANTIZED.fullmatch(self.source)
        return named[2] if named else _file_of(self.source)

    @property
    def origin(self) -> str:
        """The source without that choice."""
        return (self.source[: -len(self.choice) - 1] or "/") if self.choice else self.source

    @property
    def folder(self) -> str:
        return (self.origin.partition(":")[2] or "/") if self.node else self.origin

    @property
    def name(self) -> str:
        """For clients, and for its folder in the stores."""
        if not self.is_folder:
            return self.source
        shard = gguf.SHARD.fullmatch(self.choice)
        return shard[1] if shard else self.choice.removesuffix(gguf.SUFFIX) or Path(self.source).name

    @property
    def is_on_nodes(self) -> bool:
        return self.shared or self.node is not None
