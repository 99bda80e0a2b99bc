"""The node half of the sublet_bench action: checks the server, records a benchmark, or sends one pass."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.bench import recording
from ansible.module_utils.sublet_node.findings import refusal
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.serving import server


def job(action: str, about: dict[str, Any], load: dict[str, int], dry_run: bool) -> dict[str, Any]:
    served = server.endpoint()
    try:
        if action == "pass":
            return {"requests": recording.run_pass(served, about, load)}
        if action == "check":
            recording.check(served, load)
            return {"launch": recording.this_launch(served)}
        recording.note_bench(served, about)
    except OSError as error:
        raise refusal("disk-space", f"The measurements cannot be kept: {error}", "Make room there.") from error
    return {}


if __name__ == "__main__":
    arguments = {
        "action": {"type": "str", "required": True, "choices": ["check", "note", "pass"]},
        "about": {"type": "dict"},
        "load": {"type": "dict"},
    }
    serve(AnsibleModule(arguments), job)
