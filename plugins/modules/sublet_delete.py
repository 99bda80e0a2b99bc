from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.weights import holdings

DOCUMENTATION = """
module: sublet_delete
short_description: Deletes a checkpoint that we put in the store
description: Gives what was removed. Files that others put there stay.
options:
  store: {type: str, required: true, description: The node's sublet_store.}
  name: {type: str, required: true, description: The checkpoint's folder.}
"""


def job(dry_run: bool, store: str, name: str) -> Json:
    removed = holdings.delete(store, name, dry_run)
    return {"changed": bool(removed), "removed": removed}


if __name__ == "__main__":
    serve(AnsibleModule, job)
