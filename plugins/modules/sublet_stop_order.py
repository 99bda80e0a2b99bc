from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import conclude
from ansible.module_utils.sublet_node.ledger import kinds
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.residents import quiet, residents, restoring

DOCUMENTATION = """
module: sublet_stop_order
short_description: Works out how to stop the residents and hold them down
description: Gives the entries that bring them back, and refuses one that could not start again.
options:
  declared: {type: list, elements: dict, required: true, description: The node's sublet_residents.}
  only_ray: {type: bool, default: false, description: Only the residents that are a Ray.}
  settle: {type: int, default: 15, description: The seconds that each must stay well once it is back.}
  boot_wait: {type: int, default: 60, description: The seconds to wait for each after a reboot.}
  gpus: {type: list, elements: int, description: "The trial's. A resident on other GPUs stays up."}
"""


def job(
    declared: list[Json],
    only_ray: bool = False,
    settle: int = restoring.SETTLE_SECONDS,
    boot_wait: int = restoring.BOOT_WAIT_SECONDS,
    gpus: list[int] | None = None,
) -> Json:
    plan = quiet.plan(declared, only_ray, settle, boot_wait, gpus)
    conclude(plan.findings)
    units = [each["name"] for each in plan.stops]
    expected = {each["name"] for each in residents.in_the_way(declared, gpus)}
    falling = (each["resident"] for each in plan.entries if kinds.starts_resident(each) and "resident" in each)
    dependents = [name for name in dict.fromkeys(falling) if name not in expected]
    return {
        "units": units,
        "dependents": dependents,
        "entries": plan.entries,
        "drop_ins": plan.drop_ins,
        "stops": plan.stops,
    }


if __name__ == "__main__":
    serve(AnsibleModule, job)
