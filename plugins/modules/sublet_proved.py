from __future__ import annotations

from typing import Literal

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import files
from ansible.module_utils.sublet_node.machine import proofs
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_proved
short_description: Keeps in the store that a slow check has passed
description: Gives as `at` the time when it last did, or null.
options:
  store: {type: str, required: true, description: The node's store.}
  basis: {type: list, elements: str, default: [], description: All that the check depends on.}
  state: {type: str, required: true, choices: [wanted, passed, doubted],
    description: "`wanted` asks, and forgets a pass that is too old, since the check is then about to run again.
      `doubted` forgets every pass."}
  within: {type: int, default: 0, description: The seconds for which a pass holds.}
"""


def job(store: str, state: Literal["wanted", "passed", "doubted"], basis: list[str] = [], within: int = 0) -> Json:
    if state == "doubted":
        proofs.forget_all(store)
    key = files.fingerprint(basis)
    at = proofs.passed_at(store, key, within)
    if state == "passed" or (not at and proofs.passed_at(store, key)):
        proofs.keep(store, key, state == "passed")
    return {"at": at}


if __name__ == "__main__":
    serve(AnsibleModule, job, check_mode=False)
