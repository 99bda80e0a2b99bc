from __future__ import annotations

import base64
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import system
from ansible.module_utils.sublet_node.audit import survey
from ansible.module_utils.sublet_node.findings import conclude
from ansible.module_utils.sublet_node.lease import lease, terms, timer
from ansible.module_utils.sublet_node.ledger import ledger
from ansible.module_utils.sublet_node.machine import shm
from ansible.module_utils.sublet_node.module import HIDDEN, Json, serve

DOCUMENTATION = """
module: sublet_loan
short_description: Opens a loan's ledger, with the node's starting state, and arms its timer
description: Both are one act, so that no loan is open without a timer.
options:
  loan: {type: dict, required: true, description: "Its id, trial, operator and members."}
  declared: {type: list, elements: dict, required: true, description: The node's sublet_residents.}
  health: {type: list, elements: dict, required: true, description: "The residents, as sublet_health gives them."}
  command: {type: str, required: true, description: The node's own command in base64.}
  units: {type: dict, required: true, description: The text of the timer's service and timer.}
  seconds: {type: int, description: The lease. Null lasts until teardown.}
  floating: {type: bool, default: false, description: Count the lease from the server's first answer.}
  notify: {type: raw, description: The node's sublet_notify.}
"""


def job(
    dry_run: bool,
    loan: Json,
    declared: list[Json],
    health: list[Json],
    command: str,
    units: Json,
    seconds: int | None = None,
    floating: bool = False,
    notify: Any = None,
) -> Json:
    def arm() -> bool:
        return bool(timer.arm(base64.b64decode(command), units["service"], units["timer"], dry_run))

    if dry_run:
        return {"changed": ledger.read() is None or arm()}
    system.outlive_terminal()
    baseline = {"residents": health, "shm_size": system.space(shm.PATH)[0]}
    loan = {**loan, "baseline": baseline, "notify": notify}
    changed = lease.take(loan, seconds, floating, lambda: survey.take(declared), arm)
    held = lease.summary(book) if (book := ledger.read()) else {}
    return {"changed": changed, "ends": held.get("ends"), **conclude([] if floating else terms.of_cutting(held))}


if __name__ == "__main__":
    serve(AnsibleModule, job, command=HIDDEN, notify=HIDDEN)
