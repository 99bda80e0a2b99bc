"""A checkpoint's manifest: its files, their sizes and their hashes."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sublet.checkpoint import folder, hub
from sublet.trial import Model
from sublet_node import files
from sublet_node.findings import Finding, Refusal
from sublet_node.structure import Damage

Manifest = dict[str, Any]


def key(model: Model) -> str:
    """Names the record by which a node's store says where this model is."""
    patterns = [model.include, model.exclude] if model.include or model.exclude else []
    return files.fingerprint([model.source, model.revision, *patterns])


def is_wanted(model: Model, name: str) -> bool:
    def matches(patterns: Sequence[str]) -> bool:
        return any(fnmatch.fnmatchcase(name, each + "*" * each.endswith("/")) for each in patterns)

    return matches(model.include or ["*"]) and not matches(model.exclude)


def manifest(model: Model, known: Manifest | None, say: Callable[[str], None]) -> Manifest:
    """A hub revision is resolved once: after that, the record on a node (`known`) is the manifest."""
    if known and not model.is_folder:
        return {name: value for name, value in known.items() if name != "path"}
    commit = None
    if model.is_folder:
        report = folder.verify(Path(model.source), lambda name: is_wanted(model, name), say, stop_early=True)
        listed, damage = report.files, report.damage
    else:
        commit, listed, damage = hub.listing(model.source, model.revision, lambda name: is_wanted(model, name))
    if damage:
        raise Refusal(*(finding(model.source, each) for each in damage))
    label = re.sub(r"[^\w.-]+", "-", Path(model.source).name, flags=re.ASCII)[:80]
    return {
        "format": 1,
        "source": model.source,
        "revision": model.revision,
        "commit": commit,
        "folder": f"{label}-{files.fingerprint(listed)}",
        "size": sum(file["size"] for file in listed),
        "files": listed,
    }


def finding(source: str, damage: Damage) -> Finding:
    message = f"{damage.name} {damage.cause}"
    if damage.kind == "unreadable" or damage.cause.endswith("not a checkpoint"):
        return Finding("checkpoint-source", f"{source}: {message}", "Check the path or id, and any include or exclude.")
    return Finding("checkpoint-damaged", f"{source}: {message}", "Fetch that file again, or use another revision.")


def local_copy(origin: Manifest, name: str) -> Path:
    if origin["commit"] is None:
        return Path(origin["source"], name)
    return hub.download(origin["source"], origin["commit"], name)
