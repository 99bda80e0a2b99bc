from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.audit import identity, strangers
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_look_around
short_description: Notes what others have in our folders, before a loan moves in
description: Gives a uid and a gid that nothing uses.
options:
  store: {type: str, required: true, description: The node's sublet_store.}
"""


def job(dry_run: bool, store: str) -> Json:
    if not dry_run:
        strangers.note(store)
    return identity.choose(store)


if __name__ == "__main__":
    serve(AnsibleModule, job)
