"""Notes what a command has learnt of the other members of this node's loans."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.lease import members
from ansible.module_utils.sublet_node.module import serve


def job(news: dict[str, Any], dry_run: bool) -> dict[str, Any]:
    if not dry_run:
        members.note(news)
    return {}


if __name__ == "__main__":
    serve(AnsibleModule({"news": {"type": "dict", "required": True}}, supports_check_mode=True), job)
