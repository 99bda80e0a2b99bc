from __future__ import annotations

from typing import Literal

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import conclude
from ansible.module_utils.sublet_node.lease import guard, lease, terms
from ansible.module_utils.sublet_node.ledger import ledger
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_deadline
short_description: Moves the deadline of the open loan
description: Gives the deadline and the fuse, and mends a timer that has stopped.
options:
  action: {type: str, default: extend, choices: [extend, fuse, count, renew],
    description: "Set the lease, set the fuse, start the lease's count or renew."}
  seconds: {type: int, description: From now. Null removes the deadline or the fuse. For `count` it is the fuse.}
  loan: {type: str, description: A loan's id. Any other loan is left alone.}
"""


def job(
    dry_run: bool,
    action: Literal["extend", "fuse", "count", "renew"] = "extend",
    seconds: int | None = None,
    loan: str | None = None,
) -> Json:
    how, event = {
        "extend": (lambda held: lease.extend(held, seconds), "deadline moved"),
        "fuse": (
            lambda held: lease.set_fuse(held, seconds),
            "kept by bringup" if seconds else "on its full lease",
        ),
        "count": (lambda held: lease.start_counting(held, seconds), "the server answered"),
        "renew": (lease.renew_for_operator, None),
    }[action]
    # The timer may have been stopped since the step began, as during a long load. A renewal must not wait for that.
    mended = None if dry_run or action == "renew" else guard.insist()
    with ledger.locked() if loan else ledger.required() as book:
        if book is None or (loan and (book.loan["id"] != loan or book.loan.get("ending"))):
            return {}
        changed = lease.change(book, how, dry_run, event, "extended" if action == "extend" else None)
    if action == "renew" and not dry_run:
        mended = guard.insist()
    times = {"deadline": book.loan["deadline"], "fuse": book.loan.get("fuse"), "ends": book.loan.get("ends")}
    cut = terms.of_cutting(book.loan) if action in ("extend", "count") else []
    return {"changed": changed or bool(mended), **times, **conclude([*guard.of_mending(mended), *cut])}


if __name__ == "__main__":
    serve(AnsibleModule, job)
