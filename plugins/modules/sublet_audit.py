"""Compares the node with its state at the start of the loan."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.audit import audit
from ansible.module_utils.sublet_node.findings import RESIDUE
from ansible.module_utils.sublet_node.module import serve


def job(store: str, declared: list[dict[str, Any]], dry_run: bool) -> dict[str, Any]:
    found = audit.audit(store, declared)
    residues = [each.finding().to_json() for each in found["differences"] if each.category == RESIDUE]
    return {**found, "differences": list(map(asdict, found["differences"])), "findings": residues}


if __name__ == "__main__":
    arguments = {
        "store": {"type": "str", "required": True},
        "declared": {"type": "list", "required": True},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
