"""The node half of the sublet_put action."""

from __future__ import annotations

import base64
import os
import pwd
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import files
from ansible.module_utils.sublet_node.module import serve


def job(dest: str, content: str, owner: str, mode: str, dry_run: bool) -> dict[str, Any]:
    wanted = base64.b64decode(content)
    changed = files.content(dest) != wanted
    if not dry_run:
        os.makedirs(os.path.dirname(dest), exist_ok=True)
        files.replace(files.resolved(dest), wanted, int(mode, 8), pwd.getpwnam(owner)[2:4])
    return {"changed": changed}


if __name__ == "__main__":
    arguments = {
        "dest": {"type": "str", "required": True},
        "content": {"type": "str", "required": True, "no_log": True},
        "owner": {"type": "str", "default": "root"},
        "mode": {"type": "str", "required": True},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
