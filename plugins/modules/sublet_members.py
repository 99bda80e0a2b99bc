from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.lease import members
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_members
short_description: Notes what a command has learnt of the other members of this node's loans
description: The action of this name calls it, and takes other arguments.
options:
  news: {type: dict, required: true, description: "By loan, what was learnt of each member."}
"""


def job(dry_run: bool, news: Json) -> Json:
    if not dry_run:
        members.note(news)
    return {}


if __name__ == "__main__":
    serve(AnsibleModule, job)
