"""Says whether the loan will end when it should, and who else is in it. Given the timer's files, it mends the timer."""

from __future__ import annotations

import base64
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import system
from ansible.module_utils.sublet_node.findings import conclude
from ansible.module_utils.sublet_node.lease import guard, members, timer
from ansible.module_utils.sublet_node.ledger import ledger
from ansible.module_utils.sublet_node.module import serve


def job(
    inventory: str, command: str | None, units: dict[str, str], fleet: dict[str, Any], dry_run: bool
) -> dict[str, Any]:
    if command is None:
        found = guard.look(ledger.read())
        findings = [each.to_json() for each in found.findings()]
        return {**found.to_json(), **members.report(inventory), "findings": findings}
    if dry_run:
        return {"changed": True}
    system.outlive_terminal()
    program = base64.b64decode(command)
    mended = guard.insist(lambda: bool(timer.arm(program, units["service"], units["timer"])), fleet)
    return {"changed": True, **conclude(guard.of_mending(mended))}


if __name__ == "__main__":
    arguments = {
        "inventory": {"type": "str", "default": ""},
        "command": {"type": "str", "no_log": True},  # It is long.
        "units": {"type": "dict", "default": {}},
        "fleet": {"type": "dict", "default": {}},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
