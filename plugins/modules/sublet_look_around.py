"""Before a loan moves in: notes what others have in our folders, and finds numbers that nothing uses."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.audit import identity, strangers
from ansible.module_utils.sublet_node.module import serve


def job(store: str, dry_run: bool) -> dict[str, Any]:
    if not dry_run:
        strangers.note(store)
    return dict(identity.choose(store))


if __name__ == "__main__":
    serve(AnsibleModule({"store": {"type": "str", "required": True}}, supports_check_mode=True), job)
