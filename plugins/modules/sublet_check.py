"""Waits for a check to pass, and otherwise fails with a finding."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import Finding, conclude, standing
from ansible.module_utils.sublet_node.ledger import checks
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.serving import logs


def job(
    check: dict[str, Any], within: int, id: str, fix: str, log: str | None, waive: list[str], dry_run: bool
) -> dict[str, Any]:
    if problem := checks.problem(check, within):
        message = f"{problem}; {logs.cause(logs.since_start(log))}" if log else problem
        conclude(standing([Finding(id, message, fix)], waive))
    return {"passed": not problem}


if __name__ == "__main__":
    arguments = {
        "check": {"type": "dict", "required": True},
        "within": {"type": "int", "required": True},
        "id": {"type": "str", "required": True},
        "waive": {"type": "list", "default": []},
        "log": {"type": "str"},
        "fix": {"type": "str", "required": True},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
