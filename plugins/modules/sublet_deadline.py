"""Moves the deadline of the open loan."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import lease, ledger
from ansible.module_utils.sublet_node.module import serve


def job(action: str, seconds: int | None, loan: str | None, dry_run: bool) -> dict[str, Any]:
    """A renewal names its `loan`, and leaves any other alone."""
    how, event = {
        "extend": (lambda held: lease.extend(held, seconds), "deadline moved"),
        "fuse": (lambda held: lease.set_fuse(held, seconds), "fuse lit" if seconds else "fuse put out"),
        "count": (lease.start_counting, "the server answered"),
        "renew": (lease.renew_for_operator, None),
    }[action]
    with ledger.locked() if loan else ledger.required() as book:
        if book is None or (loan and (book.loan["id"] != loan or book.loan.get("ending"))):
            return {}
        changed = lease.change(book, how, dry_run, event)
        return {"changed": changed, "deadline": book.loan["deadline"], "fuse": book.loan.get("fuse")}


if __name__ == "__main__":
    arguments = {
        "action": {"type": "str", "default": "extend", "choices": ["extend", "fuse", "count", "renew"]},
        "seconds": {"type": "int"},
        "loan": {"type": "str"},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
