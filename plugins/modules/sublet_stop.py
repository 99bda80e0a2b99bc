"""Stops residents under the ledger's lock, so that none is stopped after an undo has passed it by."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import ledger, quiet
from ansible.module_utils.sublet_node.module import serve


def job(entries: list[Any], drop_ins: list[Any], stops: list[Any], dry_run: bool) -> dict[str, Any]:
    changed = quiet.has_work(drop_ins, stops)
    if changed and not dry_run:
        with ledger.covering(entries):
            quiet.carry_out(drop_ins, stops)
    return {"changed": changed, "diff": {"before": "".join(f"{each['name']}\n" for each in stops), "after": ""}}


if __name__ == "__main__":
    arguments = {
        name: {"type": "list", "required": True, "elements": "dict"} for name in ("entries", "drop_ins", "stops")
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
