"""The nodes as a whole, and the rules that span them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sublet import engines
from sublet.engines import serve_flags
from sublet.runtime.lock import PLATFORMS
from sublet.trial import Trial
from sublet_node import system
from sublet_node.findings import Finding
from sublet_node.lease import lease


@dataclass(frozen=True)
class Node:
    name: str
    host: dict[str, Any]  # what the inventory says
    facts: dict[str, Any] = field(default_factory=dict)  # what the node says

    def takes_part(self, trial: Trial) -> bool:
        """One that does not is only held: it gets no runtime and no weights, and its residents are not stopped."""
        return trial.runtime.engine.uses_ray or self.host["is_head"]

    def gpus(self, trial: Trial) -> list[int]:
        return list(self.host["gpus"]) if self.takes_part(trial) else []


@dataclass(frozen=True)
class Fleet:
    nodes: dict[str, Node]
    absent: list[str] = field(default_factory=list)  # in the inventory, but failed or left out of this play

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes.values())

    @property
    def head(self) -> Node | None:
        return next((node for node in self if node.host["is_head"]), None)

    @property
    def loan(self) -> dict[str, Any] | None:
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
        lent = sum(len(node.gpus(trial)) for node in self)
        lender = "the inventory" if trial.runtime.engine.uses_ray else "it runs on the head alone, which"
        for smoke in {False, trial.smoke is not None}:
            if (needed := serve_flags.gpus_needed(trial.flags(smoke))) > lent:
                message = f"The {'smoke run' if smoke else 'trial'} needs {needed} GPUs; {lender} lends {lent}"
                yield Finding("bad-trial", message, "Lower the parallel sizes, or list more in sublet_gpus.")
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
        """Two operators' trials may share a name, so only its own operator may replace a running server.

        That operator may also switch the loan to a trial with another engine.
        """
        for node in self:
            if loan := node.facts["loan"]:
                switches = loan["operator"] == operator and loan.get("engine", engines.DEFAULT) != engine_name
                same = (switches or loan["trial"] == trial_name) and loan["id"] == (self.loan or {})["id"]
                if not same or (loan["operator"] != operator and self.server_settings not in (None, settings)):
                    yield lease.held_by_another(loan, node.name)
