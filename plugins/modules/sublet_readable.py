from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import Refusal, conclude, standing
from ansible.module_utils.sublet_node.machine import store
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.weights import shelf

DOCUMENTATION = """
module: sublet_readable
short_description: Confirms that a user can read every file of a checkpoint at a given path
description: Fails with a finding that names the first that the user cannot read.
options:
  record: {type: str, required: true, description: The path of the checkpoint's record.}
  path: {type: str, required: true, description: The checkpoint's folder.}
  user: {type: str, required: true, description: The serving user.}
  waive: {type: list, elements: str, default: [], description: Ids of findings that should not fail the task.}
"""


def job(record: str, path: str, user: str, waive: list[str] = []) -> Json:
    try:
        shelf.require_readable(user, path, (store.record(record) or {"files": [{"name": "config.json"}]})["files"])
    except Refusal as refusal:
        conclude(standing(refusal.findings, waive))
    return {}


if __name__ == "__main__":
    serve(AnsibleModule, job)
