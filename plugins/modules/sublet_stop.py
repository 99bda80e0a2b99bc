from __future__ import annotations

import time

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.lease import lease
from ansible.module_utils.sublet_node.ledger import ledger
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.residents import quiet

DOCUMENTATION = """
module: sublet_stop
short_description: Stops residents under the ledger's lock
description: So none is stopped after an undo has passed it by. The arguments come from sublet_stop_order.
options:
  entries: {type: list, elements: dict, required: true, description: "What brings them back, already recorded."}
  drop_ins: {type: list, elements: dict, required: true, description: What holds them down.}
  stops: {type: list, elements: dict, required: true, description: "What to stop, in order."}
"""


def job(dry_run: bool, entries: list[Json], drop_ins: list[Json], stops: list[Json]) -> Json:
    changed = quiet.has_work(drop_ins, stops)
    if changed and not dry_run:
        with ledger.covering(entries):
            began = time.monotonic()
            quiet.carry_out(drop_ins, stops)
            if time.monotonic() - began > lease.SHORTEST_RENEWAL / 2:  # No renewal could get the lock meanwhile.
                lease.change(ledger.held(), lease.renew, dry_run=False)
            lease.show(ledger.held())
    return {"changed": changed, "diff": {"before": "".join(f"{each['name']}\n" for each in stops), "after": ""}}


if __name__ == "__main__":
    serve(AnsibleModule, job)
