"""Opens the ledger of a loan, with the starting state of the node, and arms its timer."""

from __future__ import annotations

import base64
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import system
from ansible.module_utils.sublet_node.audit import survey
from ansible.module_utils.sublet_node.lease import lease, timer
from ansible.module_utils.sublet_node.ledger import ledger
from ansible.module_utils.sublet_node.machine import shm
from ansible.module_utils.sublet_node.module import serve


def job(
    loan: dict[str, Any],
    seconds: int | None,
    floating: bool,
    declared: list[Any],
    notify: Any,
    health: list[Any],
    command: str,
    units: dict[str, str],
    dry_run: bool,
) -> dict[str, Any]:
    def arm() -> bool:
        return bool(timer.arm(base64.b64decode(command), units["service"], units["timer"], dry_run))

    if dry_run:
        return {"changed": ledger.read() is None or arm()}
    system.outlive_terminal()
    baseline = {"residents": health, "shm_size": system.space(shm.PATH)[0]}
    loan = {**loan, "baseline": baseline, "notify": notify}
    return {"changed": lease.take(loan, seconds, floating, lambda: survey.take(declared), arm)}


if __name__ == "__main__":
    arguments = {
        "loan": {"type": "dict", "required": True},
        "seconds": {"type": "int"},
        "floating": {"type": "bool", "default": False},
        "declared": {"type": "list", "required": True},
        "notify": {"type": "raw", "no_log": True},
        "health": {"type": "list", "required": True},
        "command": {"type": "str", "required": True, "no_log": True},  # It is long.
        "units": {"type": "dict", "required": True},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
