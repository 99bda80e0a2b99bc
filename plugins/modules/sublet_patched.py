from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import HIDDEN, Json, serve
from ansible.module_utils.sublet_node.serving import patching

DOCUMENTATION = """
module: sublet_patched
short_description: Lists what the loan has patched that a trial does not want
description: That is a patch which the trial does not list, or one in another runtime.
options:
  patches: {type: list, elements: dict, required: true, description: The trial's patches for this node.}
  user: {type: str, required: true, description: The serving user.}
  runtime: {type: dict, description: "The record of the trial's runtime, if the node has one."}
  diffs: {type: str, default: "", description: "The trial's own diffs, packed."}
"""


def job(patches: list[Json], user: str, runtime: Json | None = None, diffs: str = "") -> Json:
    return {"unwanted": patching.unwanted(patches, runtime or {}, user, diffs)}


if __name__ == "__main__":
    serve(AnsibleModule, job, diffs=HIDDEN)
