from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.serving import settled

DOCUMENTATION = """
module: sublet_settled
short_description: Notes how a bringup has left the node, or sees whether it is still so
description: Without `inputs`, gives those that were noted, or null if anything has changed.
options:
  inputs: {type: str, description: A fingerprint of all that the bringup was asked for.}
"""


def job(inputs: str | None = None) -> Json:
    if inputs is None:
        return {"inputs": settled.inputs()}
    settled.note(inputs)
    return {}


if __name__ == "__main__":
    serve(AnsibleModule, job, check_mode=False)
