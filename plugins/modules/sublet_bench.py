"""The node half of the sublet_bench action: one pass of requests, or with no load, the record of the benchmark."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import server
from ansible.module_utils.sublet_node.bench import recording
from ansible.module_utils.sublet_node.findings import refusal
from ansible.module_utils.sublet_node.module import serve


def job(about: dict[str, Any], load: dict[str, int] | None, dry_run: bool) -> dict[str, Any]:
    served = server.endpoint()
    try:
        if load:
            return {"requests": recording.run_pass(served, about, load)}
        recording.note_bench(served, about)
    except OSError as error:
        raise refusal("disk-space", f"The measurements cannot be kept: {error}", "Make room there.") from error
    return {}


if __name__ == "__main__":
    serve(AnsibleModule({"about": {"type": "dict", "required": True}, "load": {"type": "dict"}}), job)
