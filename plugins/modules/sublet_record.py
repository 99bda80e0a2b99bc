from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.ledger import ledger
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_record
short_description: Writes to the ledger how to undo changes that are about to be made
description: They are durable when the task ends. docs/reference/ledger.md lists the kinds.
options:
  step: {type: str, required: true, description: The step that these entries belong to.}
  entries: {type: list, elements: dict, required: true, description: One for each change.}
"""


def job(dry_run: bool, step: str, entries: list[Json]) -> Json:
    if not entries or (dry_run and ledger.read() is None):
        return {"changed": bool(entries)}
    with ledger.required() as book:
        return {"changed": book.record(step, entries, dry_run)}


if __name__ == "__main__":
    serve(AnsibleModule, job)
