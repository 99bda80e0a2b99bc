"""Deletes a checkpoint that we put in the store."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.weights import holdings


def job(store: str, name: str, dry_run: bool) -> dict[str, Any]:
    removed = holdings.delete(store, name, dry_run)
    return {"changed": bool(removed), "removed": removed}


if __name__ == "__main__":
    arguments = {"store": {"type": "str", "required": True}, "name": {"type": "str", "required": True}}
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
