"""Lists the running residents in the order to stop them, with the entries that bring them back."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import residents
from ansible.module_utils.sublet_node.module import serve


def job(declared: list[dict[str, Any]], only_ray: bool, dry_run: bool) -> dict[str, Any]:
    order = residents.stop_order(declared, only_ray)
    return {"units": [each["unit"] for each in order], "entries": residents.undo_entries(order)}


if __name__ == "__main__":
    arguments = {
        "declared": {"type": "list", "required": True},
        "only_ray": {"type": "bool", "default": False},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
