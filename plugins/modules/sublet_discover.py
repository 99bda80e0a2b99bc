from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.machine import discovery
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_discover
short_description: Describes a node that has no host variables yet
description: Gives its GPUs, networks, environments and possible residents.
"""


def job() -> Json:
    return {"found": discovery.describe()}


if __name__ == "__main__":
    serve(AnsibleModule, job)
