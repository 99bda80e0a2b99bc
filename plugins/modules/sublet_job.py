"""Runs, waits for or stops the node's one job of verifying or copying weights."""

from __future__ import annotations

import base64
import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.weights import job as jobs


def job(state: str, job: str, program: str, id: str | None, seconds: float, dry_run: bool) -> dict[str, Any]:
    if state == "done":
        return {"result": jobs.run_briefly(json.loads(job), dry_run)}
    if state == "started":
        return {"id": jobs.start(json.loads(job), base64.b64decode(program))}
    if state == "awaited":
        return dict(jobs.wait(str(id), seconds))
    return {"stopped": jobs.running() if dry_run else jobs.stop(id)}


if __name__ == "__main__":
    arguments = {
        "state": {"type": "str", "required": True, "choices": ["done", "started", "awaited", "stopped"]},
        "job": {"type": "str", "no_log": True},  # JSON, with tokens in it
        "program": {"type": "str", "no_log": True},  # It is long.
        "id": {"type": "str"},
        "seconds": {"type": "float", "default": 0},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
