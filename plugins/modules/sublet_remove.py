from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.machine import removal
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_remove
short_description: Removes all that sublet has left on a node that is not lent
description: Gives what was `removed`, and the `weights` that stay.
options:
  store: {type: str, required: true, description: The node's sublet_store.}
  with_weights: {type: bool, default: false, description: Delete the weights in the store too.}
  plan: {type: bool, default: false, description: Only say what would be removed.}
"""


def job(dry_run: bool, store: str, with_weights: bool = False, plan: bool = False) -> Json:
    found = removal.remove(store, with_weights, dry_run or plan)
    return {"changed": bool(found["removed"]) and not plan, **found}


if __name__ == "__main__":
    serve(AnsibleModule, job)
