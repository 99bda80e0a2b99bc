from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.ledger import ledger
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.serving import patching

DOCUMENTATION = """
module: sublet_patch
short_description: Says whether installed source needs a patch
description: With `entries`, it edits the file under the ledger's lock.
options:
  patch: {type: dict, required: true, description: "The module, and its text before and after."}
  runtime: {type: dict, required: true, description: The runtime's record.}
  user: {type: str, required: true, description: The serving user.}
  entries: {type: list, elements: dict, description: "The entries that undo the edit, already recorded."}
"""


def job(dry_run: bool, patch: Json, runtime: Json, user: str, entries: list[Json] | None = None) -> Json:
    if not entries:
        return patching.of_runtime(patch, runtime, user)
    if not dry_run:
        with ledger.covering(entries):
            patching.apply(patch, entries)
    return {"changed": True, "diff": {"before": f"{patch['before']}\n", "after": f"{patch['after']}\n"}}


if __name__ == "__main__":
    serve(AnsibleModule, job)
