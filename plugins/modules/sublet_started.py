from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import layout
from ansible.module_utils.sublet_node.findings import refusal
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.serving import startup

DOCUMENTATION = """
module: sublet_started
short_description: Waits for this node's Ray to listen
description: Fails at once, with Ray's own words, if it dies.
options:
  address: {type: str, required: true, description: Where it should listen.}
  within: {type: int, required: true, description: The seconds to wait.}
  log: {type: str, required: true, description: Ray's log.}
  fix: {type: str, required: true, description: The finding's fix.}
  head: {type: str, description: "The head's address, on another node."}
  insist: {type: bool, default: true, description: Fail also if it is only slow.}
  causes: {type: list, elements: dict, default: [], description: "Lines of its log, each with a fix."}
"""


def job(
    address: str, within: int, log: str, fix: str, head: str | None = None, insist: bool = True, causes: list[Json] = []
) -> Json:
    state = startup.watch(layout.RAY_UNIT, address, within, head)
    if state == "dead" or (state == "slow" and insist):
        what = "died as it started" if state == "dead" else f"did not listen on {address} within {within} s"
        words, cause = startup.diagnosed(layout.RAY_UNIT, log, causes)
        raise refusal("ray-cluster", f"Ray {what}: {words}", f"{cause} {fix}".strip())
    return {"state": state}


if __name__ == "__main__":
    serve(AnsibleModule, job)
