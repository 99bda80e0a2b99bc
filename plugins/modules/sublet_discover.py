"""Describes a node that has no host variables yet."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.machine import discovery
from ansible.module_utils.sublet_node.module import serve


def job(dry_run: bool) -> dict[str, Any]:
    return {"found": discovery.describe()}


if __name__ == "__main__":
    serve(AnsibleModule({}, supports_check_mode=True), job)
