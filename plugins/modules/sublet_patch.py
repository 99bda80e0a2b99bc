"""Says whether installed source needs a patch; given the recorded entries, edits the file."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.ledger import ledger
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.serving import patching


def job(patch: dict[str, Any], runtime: dict[str, Any], user: str, entries: Any, dry_run: bool) -> dict[str, Any]:
    if not entries:
        folder = runtime["folders"][patch["module"].partition(".")[0]]
        return dict(patching.plan(patch, folder, runtime["cache_tag"], user))
    if not dry_run:
        with ledger.covering(entries):
            patching.apply(patch, entries)
    return {"changed": True, "diff": {"before": f"{patch['before']}\n", "after": f"{patch['after']}\n"}}


if __name__ == "__main__":
    arguments = {
        "patch": {"type": "dict", "required": True},
        "runtime": {"type": "dict", "required": True},
        "user": {"type": "str", "required": True},
        "entries": {"type": "list"},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
