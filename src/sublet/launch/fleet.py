"""The nodes as a whole, and the rules that span them."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar, cast

from sublet import engines
from sublet.checkpoint import contents
from sublet.engines import serve_flags
from sublet.launch import launches
from sublet.runtime.lock import PLATFORMS
from sublet.trial import Trial
from sublet_node import system
from sublet_node.findings import Finding
from sublet_node.lease import lease
from sublet_node.records import Facts, Host, Json, Loan

T = TypeVar("T")


@dataclass(frozen=True)
class Node:
    name: str
    host: Host  # what the inventory says
    facts: Facts = field(default_factory=Facts)  # what the node says

    @property
    def address(self) -> str:
        """On the fabric. Until the node has been asked, a word that stands for it."""
        return self.facts.get("address") or f"ADDRESS-OF-{self.name}"

    def runtime(self, trial: Trial) -> Json:
        """The store's record of the trial's, or nothing before step 2."""
        return self.facts.get("runtimes", {}).get(trial.runtime.key, {})

    def checkpoint(self, trial: Trial) -> Json:
        """The store's record of the trial's, or nothing before step 3."""
        return self.facts.get("checkpoints", {}).get(contents.key(trial.model), {})

    def variables(self, trial: Trial) -> Json:
        """Those that people have set. An image's own PYTHONPATH is among them, since patches must add to it."""
        of_image = {key: value for key, value in self.runtime(trial).get("variables", {}).items() if key != "PATH"}
        return of_image | self.host.get("env", {}) | trial.env

    def takes_part(self, trial: Trial) -> bool:
        """By this node alone. `launches.placements` also knows whether the other nodes are enough."""
        if trial.runtime.ray or self.host["is_head"]:
            return True
        return launches.placements(trial, Fleet({self.name: self}))[self.name].needs_runtime

    def gpus(self, trial: Trial) -> list[int]:
        return list(self.host["gpus"]) if self.takes_part(trial) else []


def ranked(gpus: Mapping[str, Sequence[T]], head: str, addresses: Mapping[str, str], count: int) -> dict[str, list[T]]:
    """That many GPUs, by node. Ray packs from the head on; vLLM ranks the head first, then by number, then address."""
    used: dict[str, list[T]] = {}
    for name in sorted(gpus, key=lambda each: (each != head, -len(gpus[each]), each)):
        used[name] = list(gpus[name][: count - sum(map(len, used.values()))])
    order = sorted(used, key=lambda each: (each != head, len(used[each]), addresses[each], each))
    return {name: used[name] for name in order if used[name] or name == head}


@dataclass(frozen=True)
class Fleet:
    nodes: dict[str, Node]
    absent: list[str] = field(default_factory=list)  # in the inventory, but failed or left out of this play

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes.values())

    @property
    def head(self) -> Node | None:
        return next((node for node in self if node.host.get("is_head")), None)

    @property
    def head_node(self) -> Node:
        """Of a fleet that is known to have one, as every fleet that an engine is given does."""
        assert self.head
        return self.head

    def with_head(self) -> "Fleet":
        """Preflight goes on when the head has failed, so a nameless one with no GPU stands in for it."""
        if self.head:
            return self
        nobody = cast(Host, {"is_head": True, "gpus": [], "ray_port": 0, "env": {}})
        return Fleet({"": Node("", nobody), **self.nodes}, self.absent)

    def for_trial(self, trial: Trial) -> "Fleet":
        """With the trial's variables over each node's."""
        nodes = {each.name: replace(each, host={**each.host, "env": each.variables(trial)}) for each in self}
        return Fleet(nodes, self.absent)

    def gpus_by_rank(self, count: int) -> dict[str, list[int]]:
        """In the order that the plan assumes."""
        lent, addresses = {n.name: sorted(n.host["gpus"]) for n in self}, {n.name: n.address for n in self}
        return ranked(lent, self.head_node.name, addresses, count)

    @property
    def loan(self) -> Loan | None:
        return next((node.facts["loan"] for node in self if node.facts.get("loan")), None)

    @property
    def server_running(self) -> bool:
        return any(node.facts["server"] in system.RUNNING for node in self)

    @property
    def server_settings(self) -> str | None:
        """The fingerprint of the running server's settings."""
        served = self.head and self.head.facts["endpoint"]
        return served["settings"] if served and self.server_running else None

    def shape_findings(self, trial: Trial) -> Iterator[Finding]:
        """From the inventory and the trial alone."""
        if self.absent or not self.head:
            return
        if not self.head.host["gpus"]:
            fix = "Set its sublet_gpus, or make a GPU node the head."
            message = f"{trial.runtime.engine.title} needs a GPU on the head, which lends none"
            yield Finding("bad-inventory", message, fix, self.head.name)
        lent = sum(len(each.gpus) for each in launches.placements(trial, self).values())
        uses_all = lent == sum(len(node.host["gpus"]) for node in self)
        lender = "the inventory" if uses_all else "it runs on the head alone, which"
        for smoke in {False, trial.smoke is not None}:
            if (needed := serve_flags.gpus_needed(trial.flags(smoke))) > lent:
                message = f"The {'smoke run' if smoke else 'trial'} needs {needed} GPUs; {lender} lends {lent}"
                yield Finding("bad-trial", message, "Lower the parallel sizes, or list more in sublet_gpus.")
        if trial.runtime.ray and self.head.host.get("fabric_interface") == "lo":
            message = "sublet_fabric_interface is not set, and Ray needs one"
            yield Finding("bad-inventory", message, "Set it, or remove runtime.ray from the trial.", self.head.name)
        if len({node.host["ray_port"] for node in self}) > 1:
            yield Finding("bad-inventory", "sublet_ray_port differs between nodes", "Set it once, for all.")

    def machine_findings(self) -> Iterator[Finding]:
        machines = {node.facts["machine"] for node in self}
        if len(machines) > 1 or not machines <= set(PLATFORMS):
            listed = ", ".join(f"{node.name} is {node.facts['machine']}" for node in self)
            yield Finding("unsupported-node", listed, f"Use nodes of one kind, {' or '.join(PLATFORMS)}.")
        addresses = [node.facts["address"] for node in self]
        for node in self:
            if node.facts["address"] and addresses.count(node.facts["address"]) > 1:
                message = f"Another node has the same fabric address, {node.facts['address']}"
                yield Finding("fabric-interface", message, "Correct sublet_fabric_interface.", node.name)

    def loan_findings(
        self, trial_name: str, operator: str, settings: str, engine_name: str = engines.DEFAULT
    ) -> Iterator[Finding]:
        """A loan's operator may bring any trial into it. Another may only carry on its trial, and since two
        operators' trials may share a name, may not replace a running server."""
        for node in self:
            if loan := node.facts["loan"]:
                same = (loan["trial"], loan.get("engine", engines.DEFAULT)) == (trial_name, engine_name)
                may_join = loan["operator"] == operator or (same and self.server_settings in (None, settings))
                if not may_join or loan["id"] != (self.loan or {})["id"]:
                    yield lease.held_by_another(loan, node.name)

    def switches_to(self, trial_file: Path, operator: str) -> bool:
        """Whether that operator has a loan here for another trial."""
        loans = (loan for node in self if (loan := node.facts.get("loan")))
        return any(loan["operator"] == operator and loan["trial_file"] != str(trial_file) for loan in loans)

    def switch_findings(self, trial_file: Path, operator: str) -> list[Finding]:
        """For the steps after the lease, which would otherwise serve one trial under another's name."""
        loans = (loan for node in self if (loan := node.facts.get("loan")))
        names = {loan["trial"] for loan in loans if loan["operator"] == operator} - {trial_file.stem}
        fix = f"To switch the loan to it, run invoke trial.bringup --trial {shlex.quote(str(trial_file))}"
        return [Finding("step-missing", f"The loan is for trial {name}, not {trial_file.stem}", fix) for name in names]
