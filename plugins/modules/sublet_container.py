from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import refusal
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.serving import container

DOCUMENTATION = """
module: sublet_container
short_description: Records and writes what a unit needs to run its script in the trial's image
description: Gives the `script` that the unit is to run as root, the unit's `needs`, and a command for `after_stop`.
options:
  step: {type: str, required: true, description: The step that the ledger's entries belong to.}
  unit: {type: str, required: true, description: The unit's name.}
  script: {type: str, required: true, description: The path of the script to run in the container.}
  wanted: {type: dict, required: true, description: "The image, user, GPUs, folders and limits."}
"""


def job(dry_run: bool, step: str, unit: str, script: str, wanted: Json) -> Json:
    try:
        return {"changed": True, **container.arrange(step, unit, wanted, [script], dry_run)}
    except OSError as error:
        fix = f"See that {wanted['image']['engine']} ps works as root on the node."
        raise refusal("container-engine", str(error), fix) from error


if __name__ == "__main__":
    serve(AnsibleModule, job)
