"""Opens the ledger of a loan, with the starting state of the node."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import ledger, shm, system
from ansible.module_utils.sublet_node.module import serve


def job(loan: dict[str, Any], seconds: int | None, health: list[Any], dry_run: bool) -> dict[str, Any]:
    held = ledger.read()
    if dry_run or (held and held.loan["id"] == loan["id"]):
        return {"changed": held is None}
    baseline = {"residents": health, "shm_size": system.space(shm.PATH)[0]}
    return {"changed": ledger.take(loan, seconds, baseline)}


if __name__ == "__main__":
    arguments = {
        "loan": {"type": "dict", "required": True},
        "seconds": {"type": "int"},
        "health": {"type": "list", "required": True},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
