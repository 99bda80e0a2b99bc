"""Stops residents under the ledger's lock, so that none is stopped after an undo has passed it by."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import ledger, residents
from ansible.module_utils.sublet_node.module import serve


def job(entries: list[dict[str, Any]], dry_run: bool) -> dict[str, Any]:
    units = [entry["name"] for entry in entries if entry["kind"] == "unit"]
    if not dry_run:
        with ledger.covering(entries):
            residents.stop(units)
    return {"changed": bool(units), "diff": {"before": "".join(f"{unit}\n" for unit in units), "after": ""}}


if __name__ == "__main__":
    arguments = {"entries": {"type": "list", "required": True, "elements": "dict"}}
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
