"""Fails a step with findings, so that a role reports a problem as node code does."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import Finding, Refusal
from ansible.module_utils.sublet_node.module import serve


def job(findings: list[dict[str, Any]], dry_run: bool) -> dict[str, Any]:
    raise Refusal(*map(Finding.from_json, findings))


if __name__ == "__main__":
    arguments = {"findings": {"type": "list", "required": True, "elements": "dict"}}
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
