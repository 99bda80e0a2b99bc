from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.machine import hardware
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.residents.residents import in_the_way

DOCUMENTATION = """
module: sublet_hardware
short_description: Measures a node's GPUs, RAM and link, for a plan
description: Also gives the RAM that others would still use during the loan.
options:
  interface: {type: str, required: true, description: The node's sublet_fabric_interface.}
  residents: {type: list, elements: dict, default: [], description: The node's sublet_residents.}
  gpus: {type: list, elements: int, description: "The trial's. A resident on other GPUs stays up."}
"""


def job(interface: str, residents: list[Json] = [], gpus: list[int] | None = None) -> Json:
    return {"hardware": hardware.measure(interface, in_the_way(residents, gpus))}


if __name__ == "__main__":
    serve(AnsibleModule, job)
