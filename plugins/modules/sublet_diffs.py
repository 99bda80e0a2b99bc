from __future__ import annotations

from typing import Literal

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import refusal
from ansible.module_utils.sublet_node.module import HIDDEN, Json, serve
from ansible.module_utils.sublet_node.serving import diffs as own_diffs
from ansible.module_utils.sublet_node.serving import probe

DOCUMENTATION = """
module: sublet_diffs
short_description: Sees that a trial's own diffs apply to its runtime, or applies them
description: It records each change in the ledger before it makes it. A diff that does not apply fails the task.
options:
  state: {type: str, required: true, choices: [checked, applied], description: Whether to change anything.}
  diffs: {type: str, required: true, description: "The trial's diffs, packed."}
  runtime: {type: dict, required: true, description: The runtime's record.}
  user: {type: str, required: true, description: The serving user.}
  env: {type: dict, default: {}, description: The variables that the engine will have.}
"""


def job(
    dry_run: bool, state: Literal["checked", "applied"], diffs: str, runtime: Json, user: str, env: Json = {}
) -> Json:
    place = probe.Place(user, runtime["path"], env, runtime.get("image"))
    try:
        if state == "checked":
            return {"notes": own_diffs.plan(diffs, place).notes}
        return own_diffs.put_into_effect(diffs, place, runtime["cache_tag"], dry_run)
    except OSError as error:
        fix = "Remove the cause, then run this step again."
        raise refusal("patch-unrecognised", f"The source cannot be read or written: {error}", fix) from error


if __name__ == "__main__":
    serve(AnsibleModule, job, diffs=HIDDEN)
