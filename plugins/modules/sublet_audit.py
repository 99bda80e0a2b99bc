from __future__ import annotations

from dataclasses import asdict

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.audit import audit
from ansible.module_utils.sublet_node.findings import RESIDUE
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_audit
short_description: Compares the node with its state at the start of the loan
description: Gives the differences, with a finding for each residue. It changes nothing.
options:
  store: {type: str, required: true, description: The node's sublet_store.}
  declared: {type: list, elements: dict, required: true, description: The node's sublet_residents.}
"""


def job(store: str, declared: list[Json]) -> Json:
    found = audit.audit(store, declared)
    residues = [each.finding().to_json() for each in found["differences"] if each.category == RESIDUE]
    return {**found, "differences": list(map(asdict, found["differences"])), "findings": residues}


if __name__ == "__main__":
    serve(AnsibleModule, job)
