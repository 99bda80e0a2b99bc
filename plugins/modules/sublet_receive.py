from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.machine import receive
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.weights.shelf import part_of

DOCUMENTATION = """
module: sublet_receive
short_description: Checks the files that a node has been sent
description: Gives where to upload those that are missing. The sublet_send action calls it.
options:
  dest: {type: str, required: true, description: Their folder.}
  files: {type: list, elements: dict, required: true, description: "Each file's name, size and SHA-256."}
  uploader: {type: str, description: Make room for this user's uploads.}
  expansion: {type: int, default: 1, description: How many times their size they need.}
  waive: {type: list, elements: str, default: [], description: Ids of findings that should not fail the task.}
"""


def job(
    dry_run: bool, dest: str, files: list[Json], uploader: str | None = None, expansion: int = 1, waive: list[str] = []
) -> Json:
    missing, accepted = receive.settle(dest, files, dry_run)
    if missing and uploader:
        receive.make_room(dest, expansion * sum(file["size"] for file in missing), uploader, dry_run, waive)
    return {"changed": accepted, "missing": {file["name"]: part_of(dest, file) for file in missing}}


if __name__ == "__main__":
    serve(AnsibleModule, job)
