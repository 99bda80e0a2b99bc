"""Stops residents under the ledger's lock, so that none is stopped after an undo has passed it by."""

from __future__ import annotations

import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.lease import lease
from ansible.module_utils.sublet_node.ledger import ledger
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.residents import quiet


def job(entries: list[Any], drop_ins: list[Any], stops: list[Any], dry_run: bool) -> dict[str, Any]:
    changed = quiet.has_work(drop_ins, stops)
    if changed and not dry_run:
        with ledger.covering(entries):
            began = time.monotonic()
            quiet.carry_out(drop_ins, stops)
            if time.monotonic() - began > lease.SHORTEST_RENEWAL / 2:  # No renewal could get the lock meanwhile.
                lease.change(ledger.held(), lease.renew, dry_run=False)
    return {"changed": changed, "diff": {"before": "".join(f"{each['name']}\n" for each in stops), "after": ""}}


if __name__ == "__main__":
    arguments = {
        name: {"type": "list", "required": True, "elements": "dict"} for name in ("entries", "drop_ins", "stops")
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
