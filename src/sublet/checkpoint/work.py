"""Which copies of a checkpoint are to be made whole, and which others may supply them."""

from collections.abc import Iterable, Mapping
from typing import Any

from sublet_node.findings import Finding, Refusal, refusal
from sublet_node.records import Host
from sublet_node.weights import manifests
from sublet_node.weights.manifests import Manifest

ByNode = Mapping[str, Any]
# `places` gives each node that takes part its target, its other copies, and weights that it uses where they are.
Work = dict[str, Any]
DISPOSALS = ("keep", "archive", "delete")


def store_of(host: Mapping[str, Any]) -> str:
    return f"{host['store']}/checkpoints"


def _target(host: Mapping[str, Any], root: str, reader: str | None = None) -> dict[str, Any]:
    archive = root == host["archive"]
    return {"root": root, "archive": archive, "reader": reader, "reserve": host["reserve"], "store": host["store"]}


def staging(
    manifest: Manifest, key: str, hosts: dict[str, Host], in_place: ByNode, source: ByNode, waived: list[str]
) -> dict[str, Any]:
    """`in_place` and `source` give, by node, a folder that is not ours and has just been verified."""
    places = {}
    for name, host in hosts.items():
        waive = [*waived, *host["waive"]]
        reader = None if "serving-user" in waive else host["user"]
        copies = bool(host["gpus"]) and name not in in_place
        if host["gpus"] or host["archive"] or name in source:
            # vLLM has no shard filter for a pipeline stage, so every GPU node needs every file.
            places[name] = {
                "target": _target(host, store_of(host), reader) if copies else None,
                "in_place": {"root": store_of(host), "path": in_place[name]} if name in in_place else None,
                "others": [host["archive"]] if host["archive"] else [],
                "source": source.get(name),
                "waive": waive,
            }
    return {"what": f"staging {manifest['source']}", "manifest": manifest, "keys": [key], "places": places}


def ahead(work: Work, hosts: dict[str, Host], held: Iterable[Manifest]) -> Work:
    """That staging, for a source that is not hashed yet. Nobody takes part if the nodes may hold these weights."""
    places, name = work["places"], manifests.label(work["manifest"])
    is_sent = any(each["target"] and not each["source"] for each in places.values())
    if not is_sent or name in map(manifests.label, held):
        return {**work, "places": {}}
    early = {}
    for node, place in places.items():
        unhashed = place["source"] and {"root": store_of(hosts[node]), "path": place["source"]}
        early[node] = {**place, "in_place": None, "others": [], "unhashed": unhashed}
    return {**work, "keys": [], "places": early}


def bringing(layers: Manifest, hosts: dict[str, Host], waived: list[str]) -> dict[str, Any]:
    """An image's layers, to each of those nodes."""
    blank: dict[str, Any] = {"in_place": None, "others": [], "source": None}
    places = {
        name: {**blank, "target": _target(host, f"{host['store']}/images"), "waive": [*waived, *host["waive"]]}
        for name, host in hosts.items()
    }
    what = {"what": "bringing the trial's image", "has_origin": True}
    return {**what, "manifest": layers, "keys": [layers["folder"]], "places": places}


def archive_node(hosts: dict[str, Host]) -> str:
    if name := next((name for name, host in hosts.items() if host["archive"]), None):
        return name
    raise refusal("bad-argument", "No node has an archive", "Set sublet_archive to a folder on one node.")


def putting_away(disposal: str, name: str, key: str, hosts: dict[str, Host], held: ByNode) -> Work:
    """With neither a name nor a key, the last trial's weights. `name` is empty if there is nothing to do."""
    if disposal not in DISPOSALS:
        raise refusal("bad-argument", f"weights is {disposal!r}", f"Use one of {', '.join(DISPOSALS)}.")
    keeper = archive_node(hosts) if disposal == "archive" else None
    chosen = _choose(name, key, held)
    ours = [(node, copy) for node, copy in chosen if copy["place"] == "store"]
    notes = [f"{node}: {copy['path']} {_WHY_LEFT[copy['place']]}" for node, copy in chosen if copy["place"] != "store"]
    if not (name or key):
        notes += _of_earlier_trials(held, {copy["name"] for _, copy in chosen})
    if not ours:
        return {"name": "", "archive": None, "notes": notes}
    name = ours[0][1]["name"]
    what = f"archiving {name}"
    _refuse_if_in_use(ours, held, what if keeper else "")
    work = {"name": name, "archive": keeper, "nodes": sorted({node for node, _ in ours}), "notes": notes}
    if not keeper:
        return work
    if not (manifest := next((copy["manifest"] for _, copy in chosen if copy["manifest"]), None)):
        fix = "Run invoke trial.stage to finish it, or invoke checkpoint.delete."
        raise refusal("archive-unusable", f"Nothing says which files {name} should hold", fix)
    places: dict[str, Any] = {}
    for node in (*work["nodes"], keeper):
        host = hosts[node]
        places[node] = {
            "target": _target(host, str(host["archive"])) if node == keeper else None,
            "in_place": None,
            "others": [store_of(host)],
            "source": None,
        }
    keys = sorted({key for _, copy in chosen for key in copy["keys"]})
    return {**work, "what": what, "manifest": manifest, "keys": keys, "places": places}


_WHY_LEFT = {"archive": "is in the archive, and stays", "in place": "was not put there by sublet, and stays"}


def _choose(name: str, key: str, held: ByNode) -> list[tuple[str, Any]]:
    """Every copy of one checkpoint."""
    copies = [(node, copy) for node, found in held.items() for copy in found["copies"]]
    if name or key:
        meant = [c for _, c in copies if name in (c["name"], (c["manifest"] or {}).get("source")) or key in c["keys"]]
        names = {c["name"] for c in meant if c["place"] == "store"} or {c["name"] for c in meant}
        if not names:
            message = f"No node has {name or 'the weights of that trial'}"
            raise refusal("bad-argument", message, "invoke checkpoint.list shows the names.")
    else:
        names = _of_last_loan(held)
    if len(names) > 1:
        raise refusal("bad-argument", f"That could be {' or '.join(sorted(names))}", "Give one of them as --name.")
    return [(node, copy) for node, copy in copies if copy["name"] in names]


def _of_last_loan(held: ByNode) -> set[str]:
    """Where nodes differ about which loan that was, only a clock could choose between them."""
    served: dict[str, set[str]] = {found["loan"]["id"]: set() for found in held.values() if found.get("loan")}
    for loan in (found["last_loan"] for found in held.values() if found["last_loan"]):
        served.setdefault(loan["id"], set()).add(loan["weights"])
    if len(set(map(frozenset, served.values()))) > 1:
        each = "; ".join(f"{id} served {' and '.join(sorted(names)) or 'none'}" for id, names in sorted(served.items()))
        fix = "Name the weights: invoke checkpoint.archive --name NAME, or invoke checkpoint.delete --name NAME."
        raise refusal("bad-argument", f"The nodes were last in different loans, with different weights: {each}", fix)
    return set().union(*served.values())


def _of_earlier_trials(held: ByNode, chosen: set[str]) -> list[str]:
    stored = {copy["name"] for found in held.values() for copy in found["copies"] if copy["place"] == "store"}
    earlier = {each["weights"]: each["trial"] for found in held.values() for each in found.get("earlier", [])}
    return [
        f"{name}, of the earlier trial {trial}, stays; give it as --name to checkpoint.archive or checkpoint.delete"
        for name, trial in earlier.items()
        if name in stored - chosen
    ]


def doomed(work: Work, held: ByNode) -> list[str]:
    """Each copy that this work deletes, as NODE:PATH."""
    copies = ((node, copy) for node in work.get("nodes", []) for copy in held[node]["copies"])
    return [
        f"{node}:{copy['path']}" for node, copy in copies if (copy["name"], copy["place"]) == (work["name"], "store")
    ]


def _refuse_if_in_use(ours: list[tuple[str, Any]], held: ByNode, own_transfer: str) -> None:
    findings = []
    for node, copy in ours:
        transfer = held[node]["transfer"]
        busy = transfer and transfer["what"] != own_transfer and f"a transfer ({transfer['what']})"
        if user := copy["in_use"] or busy:
            fix = "End that first. Nothing was moved or deleted."
            findings.append(Finding("weights-in-use", f"{copy['path']} is in use by {user}", fix, node))
    if findings:
        raise Refusal(*findings)
