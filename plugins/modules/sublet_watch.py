from __future__ import annotations

from contextlib import suppress

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.ledger import checks, ledger
from ansible.module_utils.sublet_node.machine import gpus
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_watch
short_description: Records what the lease timer should go on finding
description: The node gives itself back if one fails for the whole grace period.
options:
  step: {type: str, required: true, description: The step that these entries belong to.}
  event: {type: str, required: true, description: "What the owner is told, such as server-lost."}
  grace: {type: int, required: true, description: The grace period in seconds.}
  watches: {type: dict, required: true, description: Checks by name.}
  group: {type: int, description: Also watch the GPUs that this group's processes are on now.}
  if_seen: {type: bool, default: false, description: Leave out a check that does not pass now.}
"""


def job(
    dry_run: bool, step: str, event: str, grace: int, watches: Json, group: int | None = None, if_seen: bool = False
) -> Json:
    if if_seen:
        watches = {name: check for name, check in watches.items() if not checks.problem(check, 5)}
    with suppress(OSError):  # A pipeline need not use every GPU that is lent.
        if group is not None and (held := gpus.held_by(group) - {None}):
            watches = {**watches, "the server's worker": {"gpus_held": sorted(held), "group": group}}
    entry = {"kind": "watch", "phase": "stop", "event": event, "grace": grace}
    entries = [{**entry, "name": name, "check": check} for name, check in watches.items()]
    with ledger.required() as book:
        return {"changed": book.record(step, entries, dry_run)}


if __name__ == "__main__":
    serve(AnsibleModule, job)
