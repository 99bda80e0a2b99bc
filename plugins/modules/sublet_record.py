"""Writes to the ledger how to undo changes that are about to be made."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.ledger import ledger
from ansible.module_utils.sublet_node.module import serve


def job(step: str, entries: list[dict[str, Any]], dry_run: bool) -> dict[str, Any]:
    if not entries or (dry_run and ledger.read() is None):
        return {"changed": bool(entries)}
    with ledger.required() as book:
        return {"changed": book.record(step, entries, dry_run)}


if __name__ == "__main__":
    arguments = {
        "step": {"type": "str", "required": True},
        "entries": {"type": "list", "required": True, "elements": "dict"},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
