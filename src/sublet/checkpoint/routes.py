"""From where each node gets each file that it lacks. A file enters the fleet once, and then goes over the fabric."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from sublet_node import system
from sublet_node.findings import Finding, Refusal, standing
from sublet_node.weights import shelf
from sublet_node.weights.manifests import File, Manifest


@dataclass
class Party:
    name: str
    address: str | None
    port: int
    copies: Mapping[str, Mapping[str, str]]  # by folder, then by file: why it is not a good copy
    target: Mapping[str, Any] | None = None  # the copy that lacks something
    hub: str | None = None  # where the checkpoint's files are, if this node can fetch them itself

    wanted: list[tuple[str, list[dict[str, Any]]]] = field(default_factory=list)
    offered: dict[str, str] = field(default_factory=dict)  # each file's folder
    coming: list[str] = field(default_factory=list)  # offered before it has arrived
    peers: set[str] = field(default_factory=set)
    waive: Collection[str] = ()

    def lacks(self, name: str) -> bool:
        return self.target is not None and name in self.copies[self.target["folder"]]

    def good_folders(self, name: str) -> list[str]:
        return [folder for folder, faults in self.copies.items() if name not in faults]

    def offer(self, name: str, folder: str, to: "Party") -> dict[str, Any]:
        self.offered[name] = folder
        self.peers.add(str(to.address))
        return {"peer": self.name, "address": self.address, "port": self.port}

    def settings(self) -> dict[str, Any]:
        """For its node's job."""
        offer = {"files": self.offered, "coming": self.coming, "peers": sorted(self.peers), "port": self.port}
        own = {"target": self.target, "wanted": self.wanted, "address": self.address}
        return {**own, "offer": offer if self.offered else None}

    def needs(self, sizes: Mapping[str, int]) -> int:
        arrived = self.target["arrived"] if self.target else {}
        return sum(sizes[name] - arrived.get(name, 0) for name, _ in self.wanted)


def plan(manifest: Manifest, parties: list[Party], has_origin: bool) -> None:
    """Fills in each party. `has_origin`: the controller can supply a file of which no node has a good copy."""
    findings: list[Finding] = []
    # The largest first, so that the last stream to end is a short one.
    for turn, file in enumerate(sorted(manifest["files"], key=lambda file: -file["size"])):
        name = file["name"]
        holders = [each for each in parties if each.good_folders(name)]
        lacking = [each for each in parties if each.lacks(name)]
        if holders:
            holders = holders[turn % len(holders) :] + holders[: turn % len(holders)]
            for party in lacking:
                routes = [{"folder": folder} for folder in party.good_folders(name)]
                routes += [h.offer(name, h.good_folders(name)[0], party) for h in holders if h is not party]
                party.wanted.append((name, routes))
        elif lacking and has_origin:
            entry = next((each for each in lacking if each.hub), lacking[0])
            entry.wanted.append((name, [{"hub": entry.hub} if entry.hub else {"upload": True}]))
            entry.coming.append(name)
            for party in (each for each in lacking if each is not entry):
                party.wanted.append((name, [entry.offer(name, (entry.target or {})["folder"], party)]))
        elif lacking:
            findings.append(_no_good_copy(file, parties))
    findings += (finding for party in parties for finding in standing(_findings(party, manifest), party.waive))
    if findings:
        raise Refusal(*findings)


def _no_good_copy(file: File, parties: list[Party]) -> Finding:
    name = file["name"]
    causes = "; ".join(
        f"in {p.name}:{folder} it {faults[name]}" for p in parties for folder, faults in p.copies.items()
    )
    fix = "Nothing was copied or deleted. Run invoke trial.stage with the source in reach, which replaces it."
    return Finding("checkpoint-damaged", f"No node has a good copy of {name}: {causes}", fix)


def _findings(party: Party, manifest: Manifest) -> Iterator[Finding]:
    uses_fabric = party.offered or any("peer" in route for _, routes in party.wanted for route in routes)
    if uses_fabric and not party.address:
        message = "Weights go over the fabric, and sublet_fabric_interface is not up with an IPv4 address"
        yield Finding("fabric-interface", message, "invoke trial.preflight lists the interfaces.", party.name)
    needed, target = party.needs(_sizes(manifest)), party.target
    if target and party.wanted and needed + target["reserve"] > target["free"]:
        message = (
            f"{target['folder']} needs {system.amount(needed)} and a reserve of {system.amount(target['reserve'])}, "
            f"but {system.amount(target['free'])} is free"
        )
        fix = "Free some space (invoke checkpoint.list), use a larger disk, or lower sublet_reserve."
        yield Finding("disk-space", message, fix, party.name)


def _sizes(manifest: Manifest) -> dict[str, int]:
    return {file["name"]: file["size"] for file in manifest["files"]}


def tell(party: Party, manifest: Manifest, say: Callable[[str], None]) -> None:
    if not party.target or not party.wanted:
        return
    for name, fault in party.copies[party.target["folder"]].items():
        if fault != shelf.MISSING:
            say(f"{party.name}: {name} {fault}, and will be replaced")
    origins = {
        each.get("peer") or each.get("folder") or ("the hub" if "hub" in each else "the controller")
        for each in (routes[0] for _, routes in party.wanted)
    }
    files = f"{len(party.wanted)} file{'s' * (len(party.wanted) != 1)}"
    resumed = ", resuming" * bool(party.target["arrived"])
    amount = system.amount(party.needs(_sizes(manifest)))
    say(f"{party.name}: {files}, {amount} from {' and '.join(sorted(origins))}{resumed}")
