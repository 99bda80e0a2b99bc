"""Removes the environments and caches that the store keeps for the next trial."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import ledger
from ansible.module_utils.sublet_node import store as stores
from ansible.module_utils.sublet_node.findings import Finding
from ansible.module_utils.sublet_node.module import serve


def job(store: str, dry_run: bool) -> dict[str, Any]:
    with ledger.locked() as held:
        if held and not dry_run:
            message = "Nothing was purged, because this node is still on loan"
            return {
                "removed": [],
                "problems": [Finding("loan-held", message, "Run invoke trial.teardown --purge.").to_json()],
            }
        removed = stores.purge(store, dry_run)
    return {"changed": any(each["size"] for each in removed), "removed": removed, "problems": []}


if __name__ == "__main__":
    arguments = {"store": {"type": "str", "required": True}}
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
