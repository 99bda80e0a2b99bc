"""Checks and measures a node. The sublet_verdict action adds what spans the nodes, and refuses."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.machine import preflight
from ansible.module_utils.sublet_node.module import serve


def job(host: dict[str, Any], wanted: dict[str, Any], dry_run: bool) -> dict[str, Any]:
    return dict(preflight.inspect(host, wanted))


if __name__ == "__main__":
    arguments = {"host": {"type": "dict", "required": True}, "wanted": {"type": "dict", "required": True}}
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
