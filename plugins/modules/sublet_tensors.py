from __future__ import annotations

from functools import partial

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.weights import manifests, tensors

DOCUMENTATION = """
module: sublet_tensors
short_description: Summarises a checkpoint on a node from its headers
description: Gives what the plan needs to know of its tensors.
options:
  path: {type: str, required: true, description: The checkpoint's folder.}
  include: {type: list, elements: str, default: [], description: Patterns of the files to read.}
  exclude: {type: list, elements: str, default: [], description: Patterns of the files to leave out.}
"""


def job(path: str, include: list[str] = [], exclude: list[str] = []) -> Json:
    return {"summary": tensors.of_folder(path, partial(manifests.is_wanted, include, exclude))}


if __name__ == "__main__":
    serve(AnsibleModule, job)
