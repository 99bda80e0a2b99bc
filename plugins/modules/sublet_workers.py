"""Starts this node's workers for a proof without Ray, and on the head also runs the proof."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.serving import probe, workers


def job(script: str, argument: Any, user: str, timeout: int, node: str, token: str, dry_run: bool) -> dict[str, Any]:
    try:
        seconds = timeout + argument["deadline"]
        workers.start(script, {**argument, "host_of": node}, user, token, argument["peers"], seconds)
        if node != argument["head"]:
            return {}
        return {"found": probe.run(script, argument, user, None, {"SUBLET_TOKEN": token}, timeout)}
    except OSError as error:
        return {"problem": str(error)}


if __name__ == "__main__":
    arguments = {
        "script": {"type": "str", "required": True},
        "argument": {"type": "dict", "required": True},
        "user": {"type": "str", "required": True},
        "timeout": {"type": "int", "required": True},
        "node": {"type": "str", "required": True},
        "token": {"type": "str", "required": True, "no_log": True},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
