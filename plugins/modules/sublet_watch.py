"""Records what the lease timer should go on finding, and gives the node back without."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.ledger import checks, ledger
from ansible.module_utils.sublet_node.machine import gpus
from ansible.module_utils.sublet_node.module import serve


def job(
    step: str, event: str, grace: int, watches: dict[str, Any], group: int | None, if_seen: bool, dry_run: bool
) -> dict[str, Any]:
    """With `group`, also the GPUs that its processes are on now: a pipeline need not use every one that is lent."""
    if if_seen:
        watches = {name: check for name, check in watches.items() if not checks.problem(check, 5)}
    with suppress(OSError):
        if group is not None and (held := gpus.held_by(group) - {None}):
            watches = {**watches, "the server's worker": {"gpus_held": sorted(held), "group": group}}
    entry = {"kind": "watch", "phase": "stop", "event": event, "grace": grace}
    entries = [{**entry, "name": name, "check": check} for name, check in watches.items()]
    with ledger.required() as book:
        return {"changed": book.record(step, entries, dry_run)}


if __name__ == "__main__":
    arguments = {
        "step": {"type": "str", "required": True},
        "event": {"type": "str", "required": True},
        "grace": {"type": "int", "required": True},
        "watches": {"type": "dict", "required": True},
        "group": {"type": "int"},
        "if_seen": {"type": "bool", "default": False},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
