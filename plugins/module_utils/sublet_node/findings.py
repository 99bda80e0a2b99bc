"""What went wrong, where, how to fix it, and which runbook page explains it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

BAD_INPUT = frozenset({"bad-trial", "bad-inventory", "bad-argument", "bad-flags"})
# All that is found in advance, except what no trial could get past, or what guards a resident.
WAIVABLE = (
    "bad-shape",
    "clock-skew",
    "compiler-missing",
    "disk-space",
    "driver-old",
    "fabric-collective",
    "fabric-mtu",
    "fabric-route",
    "fabric-slow",
    "fabric-unreachable",
    "gpu-busy",
    "gpu-missing",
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
    "rehearsal-failed",
    "reload-revokes-gpus",
    "resident-unhealthy",
    "serving-user",
    "shm-unusable",
    "unguarded-routes",
    "unsupported-node",
    "version-mismatch",
)
RESIDUE = "residue"


def advice(text: str) -> str:
    """Our own words, naming the command that the operator is using."""
    if os.path.basename(sys.argv[0]) != "sublet":
        return text
    return re.sub(r"\binvoke (?=(trial|checkpoint|experts|site|lab)\.)", "sublet ", text)


@dataclass(frozen=True)
class Finding:
    id: str
    message: str
    fix: str
    node: str = ""  # Ansible knows a node's name; the node does not, so the controller fills it in.

    def __post_init__(self) -> None:
        object.__setattr__(self, "fix", advice(self.fix))

    @property
    def runbook(self) -> str:
        return f"runbooks/failures/{self.id}.md"

    def to_json(self) -> dict[str, str]:
        return {**asdict(self), "runbook": self.runbook}

    @classmethod
    def from_json(cls, data: dict[str, Any], node: str = "") -> Finding:
        return cls(data["id"], data["message"], data["fix"], data.get("node") or node)

    def __str__(self) -> str:
        where = f"{self.node}: " if self.node else ""
        return f"{where}{self.message} [{self.id}]\n  Fix: {self.fix}\n  See: {self.runbook}"


class Refusal(Exception):
    """Stops a step, with every finding that stands in its way."""

    def __init__(self, *findings: Finding, warnings: Sequence[Finding] = ()) -> None:
        super().__init__("\n".join(map(str, findings)))
        self.findings, self.warnings = list(findings), list(warnings)

    def to_json(self, warnings_as: str = "warnings") -> dict[str, Any]:
        warnings = {warnings_as: [each.to_json() for each in self.warnings]} if self.warnings else {}
        return {"findings": [each.to_json() for each in self.findings], **warnings}

    def result(self) -> dict[str, Any]:
        """As a failed Ansible task."""
        return {"failed": True, "msg": str(self), **self.to_json("cautions")}


def refusal(id: str, message: str, fix: str, node: str = "") -> Refusal:
    return Refusal(Finding(id, message, fix, node))
