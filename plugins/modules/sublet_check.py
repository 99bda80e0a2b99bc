from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import Finding, conclude, standing
from ansible.module_utils.sublet_node.ledger import checks
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.serving import logs

DOCUMENTATION = """
module: sublet_check
short_description: Waits for a check to pass, and otherwise fails with a finding
description: Gives `passed`, which is false only if the finding was waived.
options:
  check: {type: dict, required: true, description: "A check, as in a ledger's entry."}
  within: {type: int, required: true, description: The seconds to wait.}
  id: {type: str, required: true, description: The finding's id.}
  fix: {type: str, required: true, description: The finding's fix.}
  log: {type: str, description: A log that may say why it failed.}
  waive: {type: list, elements: str, default: [], description: Ids of findings that should not fail the task.}
"""


def job(check: Json, within: int, id: str, fix: str, log: str | None = None, waive: list[str] = []) -> Json:
    if problem := checks.problem(check, within):
        message = f"{problem}; {logs.cause(logs.since_start(log))}" if log else problem
        conclude(standing([Finding(id, message, fix)], waive))
    return {"passed": not problem}


if __name__ == "__main__":
    serve(AnsibleModule, job)
