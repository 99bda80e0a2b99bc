"""Lists what the loan has patched that these patches of this runtime do not account for."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.serving import patching


def job(patches: list[dict[str, Any]], runtime: dict[str, Any] | None, user: str, dry_run: bool) -> dict[str, Any]:
    return {"unwanted": patching.unwanted(patches, runtime or {}, user)}


if __name__ == "__main__":
    arguments = {
        "patches": {"type": "list", "required": True},
        "runtime": {"type": "dict"},
        "user": {"type": "str", "required": True},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
