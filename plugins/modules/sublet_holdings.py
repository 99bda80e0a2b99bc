from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.weights import holdings

DOCUMENTATION = """
module: sublet_holdings
short_description: Lists the weights in a node's store and in its archive
description: Also gives the last loan's weights, and any transfer under way.
options:
  store: {type: str, required: true, description: The node's sublet_store.}
  archive: {type: str, description: The node's sublet_archive.}
"""


def job(store: str, archive: str | None = None) -> Json:
    return holdings.survey(store, archive)


if __name__ == "__main__":
    serve(AnsibleModule, job)
