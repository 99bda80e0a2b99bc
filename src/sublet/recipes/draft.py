"""What has been read of a source, before it is checked as a trial."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sublet_node.findings import Refusal, refusal


@dataclass(frozen=True)
class Flag:
    value: Any
    said: str  # its name as the source spelt it


@dataclass
class Draft:
    origin: str  # in words, such as "a sparkrun recipe"
    folder: Path  # from which its relative paths are taken
    is_own: bool = True  # Someone else's recipe may name no file outside its folder.
    model: str | None = None
    revision: str | None = None
    image: str | None = None
    needs_vllm: str | None = None  # the oldest release that can serve it, or "nightly"
    flags: dict[str, Flag] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    mounts: dict[str, str] = field(default_factory=dict)  # by a container's path, the host's
    dropped: list[str] = field(default_factory=list)

    def drop(self, what: str, why: str) -> None:
        """On one line, with nothing that a terminal or a YAML comment would act on."""
        said = "".join(each if each.isprintable() else " " for each in f"{what}: {why}.")
        if said not in self.dropped:
            self.dropped.append(said)


def unusable(message: str, fix: str = "docs/how-to/write-a-trial.md lists what can be read.") -> Refusal:
    return refusal("bad-argument", message, fix)
