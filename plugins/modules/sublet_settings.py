"""Keeps a trial's resolved settings beside the loan's logs, without losing an earlier trial's."""

from __future__ import annotations

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.lease import trials
from ansible.module_utils.sublet_node.module import serve


def job(loan: str, settings: str, dry_run: bool) -> dict[str, Any]:
    return {"changed": trials.keep(loan, json.loads(settings), dry_run)}


if __name__ == "__main__":
    arguments = {
        "loan": {"type": "str", "required": True},
        "settings": {"type": "str", "required": True, "no_log": True},  # It is long, and holds the host's variables.
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
