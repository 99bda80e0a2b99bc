"""Confirms that a user can read every file of a checkpoint at a given path."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.machine import store
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.weights import shelf


def job(record: str, path: str, user: str, dry_run: bool) -> dict[str, Any]:
    shelf.require_readable(user, path, (store.record(record) or {"files": [{"name": "config.json"}]})["files"])
    return {}


if __name__ == "__main__":
    arguments = {name: {"type": "str", "required": True} for name in ("record", "path", "user")}
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
