"""Where a checkpoint's headers are read: on the controller, on a node, or from the hub by range requests."""

import io
from contextlib import suppress
from functools import partial
from typing import IO, Any

from sublet import paths
from sublet.checkpoint import contents, hub
from sublet.launch.fleet import Fleet
from sublet.trial import Model
from sublet_node import files
from sublet_node.findings import refusal
from sublet_node.weights import gguf, structure, tensors


def folder_on_node(model: Model, fleet: Fleet) -> tuple[str, str] | None:
    """The node and folder to read, unless that falls to the controller. A staged copy spares the network."""
    if model.is_folder and contents.is_in_reach(model):
        return None
    for node in fleet:
        record = node.facts.get("checkpoints", {}).get(contents.key(model))
        if record and not record.get("partial"):
            return node.name, record["path"]
    if not model.is_on_nodes:
        return None
    holder = fleet.nodes.get(model.node) if model.node else fleet.head
    if not holder:
        message = f"model.source is on {model.node}, which the inventory does not have"
        raise refusal("bad-trial", message, f"Name one of {', '.join(fleet.nodes)}.")
    return holder.name, model.folder


def read(model: Model) -> dict[str, Any]:
    wanted = partial(contents.is_wanted, model)
    if model.is_folder:
        return tensors.of_folder(model.folder, wanted)
    commit, published = hub.tree(model.origin, model.revision)
    # A plan is made many times over, and a large checkpoint's headers take a hundred requests.
    memo = str(paths.cache("headers") / f"{files.fingerprint([tensors.FORMAT, contents.key(model), commit])}.json")
    with suppress(ValueError):
        if known := files.read_json(memo):
            return dict(known)
    ggufs = [each.path for each in published if each.path.endswith(gguf.SUFFIX)]
    sizes = {e.path: e.size for e in published if ("/" not in e.path or e.path in ggufs) and wanted(e.path)}
    if model.choice and not sizes:
        there = ", ".join(filter(gguf.is_first, ggufs)) or "no GGUF file"
        raise refusal("bad-trial", f"{model.origin} has no {model.choice}; it has {there}", "Correct model.source.")

    def opener(name: str) -> IO[bytes]:
        return io.BufferedReader(hub._Ranges(model.origin, commit, name, sizes[name]), hub.RANGE_BYTES)

    summary = tensors.summary(model.source, sizes, opener, structure.READERS)
    with suppress(OSError):
        files.write_json(memo, summary, 0o600)
    return summary
