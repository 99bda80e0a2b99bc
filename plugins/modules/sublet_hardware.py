"""Measures a node's GPUs, RAM and link, for a plan."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.machine import hardware
from ansible.module_utils.sublet_node.module import serve


def job(interface: str, residents: list[Any], dry_run: bool) -> dict[str, Any]:
    return {"hardware": hardware.measure(interface, residents)}


if __name__ == "__main__":
    arguments = {"interface": {"type": "str", "required": True}, "residents": {"type": "list", "default": []}}
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
