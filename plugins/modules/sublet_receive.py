"""The node half of the sublet_send action: checks files, and says where to upload those it lacks."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.machine import receive
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.weights.shelf import part_of


def job(
    dest: str, files: list[Any], uploader: str | None, expansion: int, waive: list[str], dry_run: bool
) -> dict[str, Any]:
    missing, accepted = receive.settle(dest, files, dry_run)
    if missing and uploader:
        receive.make_room(dest, expansion * sum(file["size"] for file in missing), uploader, dry_run, waive)
    return {
        "changed": accepted,
        "missing": {file["name"]: part_of(dest, file) for file in missing},
    }


if __name__ == "__main__":
    arguments = {
        "dest": {"type": "str", "required": True},
        "files": {"type": "list", "required": True},
        "uploader": {"type": "str"},
        "waive": {"type": "list", "default": []},
        "expansion": {"type": "int", "default": 1},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
