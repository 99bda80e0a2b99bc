from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import system
from ansible.module_utils.sublet_node.findings import conclude, standing
from ansible.module_utils.sublet_node.machine import shm
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_shm
short_description: Works out the size that /dev/shm needs
description: Gives its `size` and the size `wanted`. It refuses what the RAM cannot back.
options:
  object_store: {type: int, required: true, description: The bytes that the trial needs there.}
  waive: {type: list, elements: str, default: [], description: Ids of findings that should not fail the task.}
"""


def job(object_store: int, waive: list[str] = []) -> Json:
    live = shm.is_in_use()
    conclude(standing(shm.ram_findings(object_store, live) + shm.size_findings(object_store, live), waive))
    size, free = system.space(shm.PATH)
    return {"size": size, "wanted": shm.wanted_size(object_store, size, free, live) if shm.can_grow() else size}


if __name__ == "__main__":
    serve(AnsibleModule, job)
