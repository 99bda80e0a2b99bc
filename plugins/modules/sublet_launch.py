"""Waits for the server to listen. Then, once for each start, records it and times its first request."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.bench import recording
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.serving import server


def job(seconds: int, limit: int, script: str, trial: Any, output_tokens: int, dry_run: bool) -> dict[str, Any]:
    served = server.endpoint()
    if (heard := server.listen(served, seconds, limit))["listening"]:
        recording.note_launch(served, script, trial, output_tokens, limit)
    return dict(heard)


if __name__ == "__main__":
    arguments = {
        **{name: {"type": "int", "required": True} for name in ("seconds", "limit", "output_tokens")},
        "script": {"type": "str", "required": True},
        "trial": {"type": "dict", "required": True},
    }
    serve(AnsibleModule(arguments), job)
