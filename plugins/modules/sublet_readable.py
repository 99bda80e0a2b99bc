"""Confirms that a user can read every file of a checkpoint at a given path."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import Refusal, conclude, standing
from ansible.module_utils.sublet_node.machine import store
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.weights import shelf


def job(record: str, path: str, user: str, waive: list[str], dry_run: bool) -> dict[str, Any]:
    try:
        shelf.require_readable(user, path, (store.record(record) or {"files": [{"name": "config.json"}]})["files"])
    except Refusal as refusal:
        conclude(standing(refusal.findings, waive))
    return {}


if __name__ == "__main__":
    arguments = {name: {"type": "str", "required": True} for name in ("record", "path", "user")}
    serve(AnsibleModule({**arguments, "waive": {"type": "list", "default": []}}, supports_check_mode=True), job)
