"""Works out the size that /dev/shm needs, and refuses one that the RAM cannot back."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import system
from ansible.module_utils.sublet_node.findings import conclude, standing
from ansible.module_utils.sublet_node.machine import shm
from ansible.module_utils.sublet_node.module import serve


def job(object_store: int, waive: list[str], dry_run: bool) -> dict[str, Any]:
    live = shm.is_in_use()
    conclude(standing(shm.ram_findings(object_store, live) + shm.size_findings(object_store, live), waive))
    size, free = system.space(shm.PATH)
    return {"size": size, "wanted": shm.wanted_size(object_store, size, free, live) if shm.can_grow() else size}


if __name__ == "__main__":
    arguments = {
        "object_store": {"type": "int", "required": True},
        "waive": {"type": "list", "default": []},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
