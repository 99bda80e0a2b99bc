"""Works out how to stop the residents and hold them down, with the entries that bring them back."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import Refusal
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.residents import quiet, restoring


def job(
    declared: list[dict[str, Any]], only_ray: bool, dry_run: bool, settle: int = 0, boot_wait: int = 0
) -> dict[str, Any]:
    plan = quiet.plan(declared, only_ray, settle, boot_wait)
    if plan.findings:
        raise Refusal(*plan.findings)
    return {
        "units": [each["name"] for each in plan.stops],
        "entries": plan.entries,
        "drop_ins": plan.drop_ins,
        "stops": plan.stops,
    }


if __name__ == "__main__":
    arguments = {
        "declared": {"type": "list", "required": True},
        "only_ray": {"type": "bool", "default": False},
        "settle": {"type": "int", "default": restoring.SETTLE_SECONDS},
        "boot_wait": {"type": "int", "default": restoring.BOOT_WAIT_SECONDS},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
