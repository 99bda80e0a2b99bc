"""Records a server that has just begun to listen, and times its first request."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import server
from ansible.module_utils.sublet_node.bench import passes, recording
from ansible.module_utils.sublet_node.module import serve


def job(script: str, plan: Any, output_tokens: int, dry_run: bool) -> dict[str, Any]:
    return {"request": recording.note_launch(server.endpoint(), script, plan, output_tokens)}


if __name__ == "__main__":
    arguments = {
        "script": {"type": "str", "required": True},
        "plan": {"type": "dict"},
        "output_tokens": {"type": "int", "default": passes.OUTPUT_TOKENS},
    }
    serve(AnsibleModule(arguments), job)
