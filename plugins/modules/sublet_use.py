from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.serving import use

DOCUMENTATION = """
module: sublet_use
short_description: Lets each node of the loan see whether the server is in use
description: That is for giving back an idle server, and for letting requests finish when an owner takes a node back.
options:
  is_head: {type: bool, required: true, description: Whether the server is on this node.}
  port: {type: int, required: true, description: Where the head tells the others.}
  address: {type: str, description: "The head's on the fabric, if the loan has other nodes."}
"""


def job(dry_run: bool, is_head: bool, port: int, address: str | None = None) -> Json:
    return {"changed": use.watch(is_head, address, port, dry_run)}


if __name__ == "__main__":
    serve(AnsibleModule, job)
