from __future__ import annotations

import os

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import RESIDUE, Finding
from ansible.module_utils.sublet_node.lease import claim
from ansible.module_utils.sublet_node.ledger import ledger
from ansible.module_utils.sublet_node.machine import images
from ansible.module_utils.sublet_node.machine import store as stores
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.weights import holdings

DOCUMENTATION = """
module: sublet_purge
short_description: Removes the environments, images and caches that the store keeps for the next trial
description: Gives what was removed, and a finding for what is in use.
options:
  store: {type: str, required: true, description: The node's sublet_store.}
  only: {type: list, elements: str, description: Remove no folder but these.}
  plan: {type: bool, default: false, description: Only say what would be removed or refused.}
  during_loan: {type: bool, default: false, description: Go on although the node is lent.}
"""


def job(
    dry_run: bool, store: str, only: list[str] | None = None, plan: bool = False, during_loan: bool = False
) -> Json:
    with ledger.locked() as held:
        holder = "is still on loan" if held else claim.current() and "is being prepared for a trial"
        if holder and not (dry_run or during_loan):
            message = f"Nothing was purged, because this node {holder}"
            refused = Finding("loan-held", message, "Run invoke trial.teardown --purge.")
            return {"removed": [], "findings": [refused.to_json()]}
        due, findings = [], []
        for folder in stores.purgeable(store):
            if only is not None and folder not in map(os.path.realpath, only):
                continue
            if reader := holdings.reader_of(folder):
                message = f"{folder} was not purged, because {reader} is using it"
                findings.append(Finding(RESIDUE, message, "Purge again when that has ended.").to_json())
            elif not (dry_run or plan) and (problem := images.discard(folder)):
                message = f"The image of {folder} was not purged: {problem}"
                findings.append(Finding(RESIDUE, message, "Purge again when no container uses it.").to_json())
            else:
                due.append(folder)
        removed = stores.purge(store, dry_run or plan, due)
    return {"changed": any(each["size"] for each in removed), "removed": removed, "findings": findings}


if __name__ == "__main__":
    serve(AnsibleModule, job)
