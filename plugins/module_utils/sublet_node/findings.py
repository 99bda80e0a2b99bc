"""What went wrong, where, how to fix it, and which runbook page explains it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

BAD_INPUT = frozenset({"bad-trial", "bad-inventory", "bad-argument", "bad-flags"})
# All that is found in advance, except what no trial could get past, or what guards a resident.
WAIVABLE = (
    "bad-shape",
    "clock-skew",
    "compiler-missing",
    "disk-space",
    "driver-old",
    "engine-refused",
    "fabric-collective",
    "fabric-mtu",
    "fabric-route",
    "fabric-slow",
    "fabric-unreachable",
    "gpu-busy",
    "gpu-missing",
    "gpu-mode",
    "gpu-short",
    "moe-untuned",
    "offload-assertion",
    "offload-missing",
    "owners-ray",
    "pcie-narrow",
    "placement-failed",
    "plan-doubt",
    "port-in-use",
    "ram-short",
    "ray-ranks",
    "rehearsal-failed",
    "reload-revokes-gpus",
    "resident-unhealthy",
    "serving-user",
    "shm-unusable",
    "slow-build",
    "unguarded-ports",
    "unguarded-routes",
    "unsupported-node",
    "version-mismatch",
)
RESIDUE = "residue"


def advice(text: str) -> str:
    """Our own words, naming the command that the operator is using."""
    if os.path.basename(sys.argv[0]) != "sublet":
        return text
    return re.sub(r"\binvoke (?=(--help )?(trial|checkpoint|experts|site|lab)\.)", "sublet ", text)


@dataclass(frozen=True)
class Finding:
    id: str
    message: str
    fix: str
    node: str = ""  # Ansible knows a node's name; the node does not, so the controller fills it in.
    stops: bool = True  # One that does not stop the step is a warning.

    def __post_init__(self) -> None:
        object.__setattr__(self, "fix", advice(self.fix))

    @property
    def runbook(self) -> str:
        return f"runbooks/failures/{self.id}.md"

    def as_warning(self) -> Finding:
        return replace(self, stops=False)

    def to_json(self) -> dict[str, Any]:
        said = {"id": self.id, "message": self.message, "fix": self.fix, "node": self.node, "runbook": self.runbook}
        return said if self.stops else {**said, "stops": False}

    @classmethod
    def from_json(cls, data: dict[str, Any], node: str = "") -> Finding:
        return cls(data["id"], data["message"], data["fix"], data.get("node") or node, data.get("stops", True))

    def __str__(self) -> str:
        where = f"{self.node}: " if self.node else ""
        return f"{where}{self.message} [{self.id}]\n  Fix: {self.fix}\n  See: {self.runbook}"


class Refusal(Exception):
    """Stops a step, with every finding that stands in its way."""

    def __init__(self, *findings: Finding, warnings: Sequence[Finding] = ()) -> None:
        self.findings = [each for each in findings if each.stops]
        self.warnings = [*(each for each in findings if not each.stops), *warnings]
        super().__init__("\n".join(map(str, self.findings)))

    def to_json(self, warnings_as: str = "warnings") -> dict[str, Any]:
        warnings = {warnings_as: [each.to_json() for each in self.warnings]} if self.warnings else {}
        return {"findings": [each.to_json() for each in self.findings], **warnings}

    def result(self) -> dict[str, Any]:
        """As a failed Ansible task."""
        every = [*self.findings, *map(Finding.as_warning, self.warnings)]
        return {"failed": True, "msg": str(self), "findings": [each.to_json() for each in every]}


def refusal(id: str, message: str, fix: str, node: str = "") -> Refusal:
    return Refusal(Finding(id, message, fix, node))


def standing(
    findings: Iterable[Finding], waive: Collection[str], by_node: Mapping[str, Collection[str]] | None = None
) -> list[Finding]:
    """Those that are not waived. A finding about a node that `by_node` lists goes by that node's waivers."""
    return [each for each in findings if each.id not in (by_node or {}).get(each.node, waive)]


def conclude(findings: Sequence[Finding]) -> dict[str, Any]:
    """Refuses if any stops the step. Otherwise gives the warnings, as a task's result."""
    if any(each.stops for each in findings):
        raise Refusal(*findings)
    return {"findings": [each.to_json() for each in findings]} if findings else {}
