from __future__ import annotations

import base64

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import system
from ansible.module_utils.sublet_node.findings import conclude
from ansible.module_utils.sublet_node.lease import guard, members, timer
from ansible.module_utils.sublet_node.ledger import ledger
from ansible.module_utils.sublet_node.module import HIDDEN, Json, serve

DOCUMENTATION = """
module: sublet_guard
short_description: Says whether the loan will end when it should
description: Also gives the loan's members. With `command`, it mends the timer instead.
options:
  inventory: {type: str, default: "", description: Which inventory this command uses.}
  command: {type: str, description: The node's own command in base64.}
  units: {type: dict, default: {}, description: The text of the timer's service and timer.}
  fleet: {type: dict, default: {}, description: "The members, for a loan that has no list of them."}
"""


def job(dry_run: bool, inventory: str = "", command: str | None = None, units: Json = {}, fleet: Json = {}) -> Json:
    if command is None:
        found = guard.look(ledger.read())
        findings = [each.to_json() for each in found.findings()]
        return {**found.to_json(), **members.report(inventory), "findings": findings}
    if dry_run:
        return {"changed": True}
    system.outlive_terminal()
    program = base64.b64decode(command)
    mended = guard.insist(lambda: bool(timer.arm(program, units["service"], units["timer"])), fleet)
    return {"changed": True, **conclude(guard.of_mending(mended))}


if __name__ == "__main__":
    serve(AnsibleModule, job, command=HIDDEN)
