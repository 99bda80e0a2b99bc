"""Reads what every step needs to know about a node."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.machine import facts
from ansible.module_utils.sublet_node.module import serve


def job(store: str, user: str, interface: str | None, dry_run: bool) -> dict[str, Any]:
    return dict(facts.gather(store, user, interface))


if __name__ == "__main__":
    arguments = {
        "store": {"type": "str", "required": True},
        "user": {"type": "str", "required": True},
        "interface": {"type": "str"},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
