"""Checks a node, and fails with every finding that is not waived."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import preflight
from ansible.module_utils.sublet_node.findings import Finding, Refusal
from ansible.module_utils.sublet_node.module import serve


def job(
    host: dict[str, Any],
    ports: preflight.Ports,
    object_store: int,
    waive: list[str],
    known: list[Any],
    dry_run: bool,
) -> dict[str, Any]:
    findings, notes = preflight.inspect(host, ports, object_store)
    findings += map(Finding.from_json, known)
    if blocking := [finding for finding in findings if finding.id not in waive]:
        raise Refusal(*blocking)
    return {"notes": notes + [f"Waived: {finding.message}" for finding in findings]}


if __name__ == "__main__":
    arguments = {
        "host": {"type": "dict", "required": True},
        "ports": {"type": "dict", "required": True},
        "object_store": {"type": "int", "required": True},
        "known": {"type": "list", "default": []},
        "waive": {"type": "list", "default": []},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
