from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.machine import preflight
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_preflight
short_description: Checks and measures a node
description: It fails on no finding. The sublet_verdict action adds those that span the nodes, and refuses.
options:
  host: {type: dict, required: true, description: The node's sublet_host.}
  wanted: {type: dict, required: true, description: What the trial needs of the node.}
"""


def job(host: Json, wanted: Json) -> Json:
    return preflight.inspect(host, wanted)


if __name__ == "__main__":
    serve(AnsibleModule, job)
