"""Lists the weights in a node's store and in its archive."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.weights import holdings


def job(store: str, archive: str | None, dry_run: bool) -> dict[str, Any]:
    return dict(holdings.survey(store, archive))


if __name__ == "__main__":
    arguments = {"store": {"type": "str", "required": True}, "archive": {"type": "str"}}
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
