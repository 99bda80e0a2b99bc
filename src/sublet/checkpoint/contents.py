"""A checkpoint's manifest: its files, their sizes and their hashes."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from sublet import paths
from sublet.checkpoint import hub
from sublet.trial import Model
from sublet_node import files, reading, system
from sublet_node.findings import Finding, Refusal, refusal
from sublet_node.weights import folder, manifests
from sublet_node.weights.manifests import File, Manifest
from sublet_node.weights.memo import Memo
from sublet_node.weights.meter import Meter
from sublet_node.weights.structure import Damage

BLOCK = 4 << 20
# A checkpoint up to this size goes through the hub's cache. A larger one is streamed, and needs no room here.
CACHED_BYTES = 1 << 30
# For a folder that a flag names, and that is no whole checkpoint: one of these files, and what it then is.
_MUST_HAVE = {
    "adapter": (["adapter_config.json"], "a LoRA"),
    "settings": (["tokenizer.json", "*config.json", "*.model", "tekken.json"], "a tokenizer or a configuration"),
}


def key(model: Model) -> str:
    """Names the record by which a node's store says where this model is."""
    patterns = [model.include, model.exclude] if model.include or model.exclude else []
    return files.fingerprint([model.source, model.revision, *patterns, *["shared"] * model.shared])


def is_wanted(model: Model, name: str) -> bool:
    return manifests.is_wanted(model.include, model.exclude, name)


def is_in_reach(model: Model) -> bool:
    """Whether the controller can read its files."""
    return not model.is_folder or (not model.is_on_nodes and _is_here(model))


def _is_here(model: Model) -> bool:
    """Other files may stay in a GGUF's folder when it has gone."""
    return os.path.isdir(model.folder) and (
        not model.choice or any(is_wanted(model, e) for e in os.listdir(model.folder))
    )


class _Spoken(Meter):
    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self.say = say

    def expect(self, count: int) -> None:
        if count:
            self.say(f"hashing {system.amount(count)}")


def verify(
    path: Path, wanted: Callable[[str], bool], say: Callable[[str], None], deep: bool = False, stop_early: bool = False
) -> folder.Report:
    """A folder on the controller."""
    if not path.is_dir():
        fix = "Give the checkpoint's folder. In a trial, a relative one is taken from the trial file's."
        raise refusal("checkpoint-source", f"There is no folder {path} on the controller", fix)
    memo = Memo(str(path), str(paths.cache("hashes") / f"{files.fingerprint(str(path))}.json"))
    return folder.verify(memo, wanted, _Spoken(say), deep, stop_early)


def manifest(
    model: Model, known: Manifest | None, say: Callable[[str], None], deep: bool = False, holds: str = "checkpoint"
) -> Manifest:
    """A hub revision is resolved once: after that, the record on a node (`known`) is the manifest."""
    if known and not model.is_folder:
        return manifests.of_record(known)
    if known and not is_in_reach(model):
        return without_source(model, known, say)
    commit = None
    if model.is_folder:
        report = verify(Path(model.folder), partial(is_wanted, model), say, deep, stop_early=holds == "checkpoint")
        listed, damage = report.files, report.damage
    else:
        commit, listed, damage = hub.listing(model.origin, model.revision, partial(is_wanted, model))
    if holds in _MUST_HAVE:
        damage = [each for each in damage if each.kind != "no-checkpoint"]
        names, what = _MUST_HAVE[holds]
        if not (damage or any(fnmatch.filter([file["name"] for file in listed], name) for name in names)):
            damage.append(Damage(names[0], "no-checkpoint", f"is missing, so this is not {what}"))
    if damage:
        raise Refusal(*dict.fromkeys(finding(model.origin, worded(model, each)) for each in damage))
    return of_files(model, listed, commit)


def without_source(model: Model, known: Manifest, say: Callable[[str], None]) -> Manifest:
    say(f"{model.source} is not there; using the copies that were made of it")
    return manifests.of_record(known)


def of_files(model: Model, listed: list[File], commit: str | None = None) -> Manifest:
    label = re.sub(r"[^\w.-]+", "-", Path(model.name).name, flags=re.ASCII)[:80]
    made = {
        "format": 1,
        "source": model.origin,
        "revision": model.revision,
        "commit": commit,
        "folder": f"{label}-{files.fingerprint(listed)}",
        "size": sum(file["size"] for file in listed),
        "files": listed,
    }
    manifests.validate(made)
    return made


def worded(model: Model, damage: Damage) -> Damage:
    """A source that names its file or its quantization lacks that, and not a configuration."""
    return (
        Damage(model.choice, damage.kind, "is not there") if model.choice and damage.kind == "no-checkpoint" else damage
    )


def finding(source: str, damage: Damage, node: str = "") -> Finding:
    message = f"{source}: {damage.name} {damage.cause}"
    if damage.kind in ("unreadable", "no-checkpoint"):
        return Finding("checkpoint-source", message, "Check the path or id, and any include or exclude.", node)
    return Finding("checkpoint-damaged", message, "Fetch that file again, or use another revision.", node)


def blocks(origin: Manifest, file: File, offset: int) -> Iterator[bytes]:
    """A file of a checkpoint that the controller can reach, from that offset to its listed size."""
    source, commit, name = origin["source"], origin["commit"], file["name"]
    path = Path(source, name) if commit is None else hub.cached(source, commit, name)
    if not path and origin["size"] <= CACHED_BYTES:
        path = hub.download(source, commit, name)
    if not path:
        yield from hub.stream(source, commit, name, offset, file["size"])
        return
    try:
        with reading.opened(path) as stream:
            stream.seek(offset)
            while offset < file["size"]:
                if not (block := stream.read(min(BLOCK, file["size"] - offset))):
                    raise OSError(0, f"it ends after {offset:,} of {file['size']:,} bytes")
                offset += len(block)
                yield block
    except OSError as error:
        raise Refusal(
            finding(str(path.parent), Damage(name, "unreadable", f"cannot be read: {error.strerror}"))
        ) from error
