from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import conclude, standing
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.serving import reach

DOCUMENTATION = """
module: sublet_reach
short_description: Connects to every other node that takes part, over the fabric
description: Refuses if a connection fails, or is routed over another interface. Gives as `link` a fingerprint of it.
options:
  address: {type: str, required: true, description: This node's address on the fabric.}
  interface: {type: str, required: true, description: Its interface there.}
  members: {type: dict, required: true, description: "By node: its `address` and `port`. A null port leaves it out."}
  port: {type: int, description: For members that name none.}
  waive: {type: list, elements: str, default: [], description: The findings that are waived.}
"""


def job(address: str, interface: str, members: Json, port: int | None = None, waive: list[str] = []) -> Json:
    ends = {name: (member["address"], member.get("port", port)) for name, member in members.items()}
    conclude(standing(reach.findings(address, interface, {name: end for name, end in ends.items() if end[1]}), waive))
    return {"link": reach.state_of(interface)}


if __name__ == "__main__":
    serve(AnsibleModule, job)
