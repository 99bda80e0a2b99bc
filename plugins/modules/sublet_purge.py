"""Removes the environments and caches that the store keeps for the next trial."""

from __future__ import annotations

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import RESIDUE, Finding
from ansible.module_utils.sublet_node.lease import claim
from ansible.module_utils.sublet_node.ledger import ledger
from ansible.module_utils.sublet_node.machine import store as stores
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.weights import holdings


def job(
    store: str, dry_run: bool, only: list[str] | None = None, plan: bool = False, during_loan: bool = False
) -> dict[str, Any]:
    """With `plan`, it refuses what it would refuse, and removes nothing."""
    with ledger.locked() as held:
        holder = "is still on loan" if held else claim.current() and "is being prepared for a trial"
        if holder and not (dry_run or during_loan):
            message = f"Nothing was purged, because this node {holder}"
            return {
                "removed": [],
                "findings": [Finding("loan-held", message, "Run invoke trial.teardown --purge.").to_json()],
            }
        due, findings = [], []
        for folder in stores.purgeable(store):
            if only is not None and folder not in map(os.path.realpath, only):
                continue
            if reader := holdings.reader_of(folder):
                message = f"{folder} was not purged, because {reader} is using it"
                findings.append(Finding(RESIDUE, message, "Purge again when that has ended.").to_json())
            else:
                due.append(folder)
        removed = stores.purge(store, dry_run or plan, due)
    return {"changed": any(each["size"] for each in removed), "removed": removed, "findings": findings}


if __name__ == "__main__":
    arguments = {
        "store": {"type": "str", "required": True},
        "only": {"type": "list", "elements": "str"},
        "plan": {"type": "bool", "default": False},
        "during_loan": {"type": "bool", "default": False},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
