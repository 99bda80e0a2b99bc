from __future__ import annotations

import base64
import os
import pwd

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import files
from ansible.module_utils.sublet_node.module import HIDDEN, Json, serve

DOCUMENTATION = """
module: sublet_put
short_description: Writes a file that never has any mode but its own
description: The action of this name calls it, and takes `content` as text or `src`.
options:
  dest: {type: str, required: true, description: The file's path.}
  content: {type: str, required: true, description: Its bytes in base64.}
  mode: {type: str, required: true, description: Its mode in octal.}
  owner: {type: str, default: root, description: Its owner.}
"""


def job(dry_run: bool, dest: str, content: str, mode: str, owner: str = "root") -> Json:
    wanted = base64.b64decode(content)
    changed = files.content(dest) != wanted
    if not dry_run:
        os.makedirs(os.path.dirname(dest), exist_ok=True)
        files.replace(files.resolved(dest), wanted, int(mode, 8), pwd.getpwnam(owner)[2:4])
    return {"changed": changed}


if __name__ == "__main__":
    serve(AnsibleModule, job, content=HIDDEN)
