from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.machine import facts
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_facts
short_description: Reads what every step needs to know about a node
description: The sublet role registers the result as sublet_facts. It changes nothing.
options:
  store: {type: str, required: true, description: The node's sublet_store.}
  user: {type: str, required: true, description: The serving user.}
  interface: {type: str, description: The node's sublet_fabric_interface.}
"""


def job(store: str, user: str, interface: str | None = None) -> Json:
    return facts.gather(store, user, interface)


if __name__ == "__main__":
    serve(AnsibleModule, job)
