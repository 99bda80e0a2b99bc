"""Runs a read-only script with the trial's interpreter, as the serving user."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import refusal
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.serving import probe


def job(id: str | None, fix: str | None, dry_run: bool, **call: Any) -> dict[str, Any]:
    """If the script fails, that is a finding when `id` is given, and otherwise just a result."""
    try:
        return {"found": probe.run(**call)}
    except OSError as error:
        if id:
            raise refusal(id, str(error), fix) from error
        return {"found": {}, "problem": str(error)}


if __name__ == "__main__":
    arguments = {
        "script": {"type": "str", "required": True},
        "argument": {"type": "raw"},
        "user": {"type": "str", "required": True},
        "prefix": {"type": "str"},
        "env": {"type": "dict", "default": {}},
        "timeout": {"type": "int", "default": 300},
        "id": {"type": "str"},
        "fix": {"type": "str"},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
