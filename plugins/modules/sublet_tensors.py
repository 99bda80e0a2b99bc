"""Summarises a checkpoint on a node from its headers."""

from __future__ import annotations

from functools import partial
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.weights import manifests, tensors


def job(path: str, include: list[str], exclude: list[str], dry_run: bool) -> dict[str, Any]:
    return {"summary": tensors.of_folder(path, partial(manifests.is_wanted, include, exclude))}


if __name__ == "__main__":
    patterns = {"type": "list", "default": []}
    arguments = {"path": {"type": "str", "required": True}, "include": patterns, "exclude": patterns}
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
