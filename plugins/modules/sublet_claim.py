"""Notes on the head that a bringup is under way, or that it no longer is."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.lease import claim
from ansible.module_utils.sublet_node.module import serve


def job(bringup: dict[str, Any], state: str, dry_run: bool) -> dict[str, Any]:
    if state == "made" and not dry_run:
        claim.make(bringup)
    elif not dry_run:
        (claim.renew if state == "renewed" else claim.drop)(bringup["id"])
    return {}


if __name__ == "__main__":
    arguments = {
        "bringup": {"type": "dict", "required": True},
        "state": {"type": "str", "default": "made", "choices": ["made", "renewed", "dropped"]},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
