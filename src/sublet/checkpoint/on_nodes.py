"""A checkpoint whose source is a folder on a node, or on storage that the nodes share."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sublet.checkpoint import contents
from sublet.trial import Model
from sublet_node.findings import Finding, Refusal, standing
from sublet_node.records import Host
from sublet_node.weights.manifests import Manifest
from sublet_node.weights.structure import Damage

ByNode = Mapping[str, Any]


def manifest(
    model: Model,
    known: Manifest | None,
    found: ByNode,
    hosts: dict[str, Host],
    waived: list[str],
    say: Callable[[str], None],
) -> tuple[Manifest, dict[str, str], dict[str, str]]:
    """From what each node `found` there. Also gives the nodes that use it in place, and those that supply it."""
    if known and not model.shared and found[str(model.node)].get("absent"):
        return contents.without_source(model, known, say), {}, {}
    findings = [
        each for node in found for each in standing(_findings(model, node, found), waived + hosts[node]["waive"])
    ]
    if findings:
        raise Refusal(*findings)
    everywhere = dict.fromkeys(found, model.folder)
    listed = contents.of_files(model, next(iter(found.values()))["files"])
    if model.shared:
        return listed, everywhere, {}
    # vLLM would see the files that the patterns leave out.
    sees_more = (model.include or model.exclude) and not model.choice
    usable = hosts[str(model.node)]["gpus"] and not (found[str(model.node)]["unreadable"] or sees_more)
    return listed, everywhere if usable else {}, everywhere


def _findings(model: Model, node: str, found: ByNode) -> Iterator[Finding]:
    own = found[node]
    if own.get("absent"):
        fix = "Mount it at the same path on every GPU node." if model.shared else "Correct model.source."
        yield Finding("checkpoint-source", f"There is no folder {model.folder}", fix, node)
        return
    yield from dict.fromkeys(
        contents.finding(model.folder, contents.worded(model, Damage(*e)), node) for e in own["damage"]
    )
    if not model.shared or own["damage"]:
        return
    if own["unreadable"]:
        fix = "Let every user enter its folders and read it."
        yield Finding("serving-user", f"The serving user cannot read {own['unreadable']}", fix, node)
    first = next(name for name, each in found.items() if each.get("damage") == [])
    ours, theirs = ({(file["name"], file["sha256"]) for file in found[each]["files"]} for each in (node, first))
    if differing := sorted({name for name, _ in ours ^ theirs}):
        message = f"{model.folder} is not the same here as on {first}: {', '.join(differing[:5])}"
        yield Finding("checkpoint-damaged", message, "Mount the same storage on both, or unset model.shared.", node)
