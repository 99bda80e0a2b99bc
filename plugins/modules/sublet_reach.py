"""Connects to every other node that takes part, over the fabric."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import conclude, standing
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.serving import reach


def job(address: str, interface: str, members: Any, port: int, waive: list[str], dry_run: bool) -> dict[str, Any]:
    ends = {name: (member["address"], member.get("port", port)) for name, member in members.items()}
    conclude(standing(reach.findings(address, interface, {name: end for name, end in ends.items() if end[1]}), waive))
    return {}


if __name__ == "__main__":
    arguments = {
        "address": {"type": "str", "required": True},
        "interface": {"type": "str", "required": True},
        "members": {"type": "dict", "required": True},
        "port": {"type": "int", "required": True},
        "waive": {"type": "list", "default": []},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
