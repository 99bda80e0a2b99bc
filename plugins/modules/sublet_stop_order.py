from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import conclude
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.residents import quiet, restoring

DOCUMENTATION = """
module: sublet_stop_order
short_description: Works out how to stop the residents and hold them down
description: Gives the entries that bring them back, and refuses one that could not start again.
options:
  declared: {type: list, elements: dict, required: true, description: The node's sublet_residents.}
  only_ray: {type: bool, default: false, description: Only the residents that are a Ray.}
  settle: {type: int, default: 15, description: The seconds that each must stay well once it is back.}
  boot_wait: {type: int, default: 60, description: The seconds to wait for each after a reboot.}
"""


def job(
    declared: list[Json],
    only_ray: bool = False,
    settle: int = restoring.SETTLE_SECONDS,
    boot_wait: int = restoring.BOOT_WAIT_SECONDS,
) -> Json:
    plan = quiet.plan(declared, only_ray, settle, boot_wait)
    conclude(plan.findings)
    units = [each["name"] for each in plan.stops]
    return {"units": units, "entries": plan.entries, "drop_ins": plan.drop_ins, "stops": plan.stops}


if __name__ == "__main__":
    serve(AnsibleModule, job)
