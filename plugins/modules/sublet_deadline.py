"""Moves the deadline of the open loan."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import ledger
from ansible.module_utils.sublet_node.module import serve


def job(seconds: int | None, dry_run: bool) -> dict[str, Any]:
    with ledger.required() as book:
        book.refuse_if_ending()
        before, book.loan["deadline"] = book.loan["deadline"], ledger.deadline_after(seconds)
        if not dry_run:
            book.note("deadline moved")
            book.save()
        return {"changed": before != book.loan["deadline"], "deadline": book.loan["deadline"]}


if __name__ == "__main__":
    arguments = {"seconds": {"type": "int"}}
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
