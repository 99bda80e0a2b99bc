from __future__ import annotations

import base64
import json
from typing import Literal

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import HIDDEN, Json, serve
from ansible.module_utils.sublet_node.weights import job as jobs

DOCUMENTATION = """
module: sublet_job
short_description: Runs, waits for or stops the node's one job of verifying or copying weights
description: A job that is started goes on in a unit of its own.
options:
  state: {type: str, required: true, choices: [done, started, awaited, stopped],
    description: "`done` runs it here if it is brief."}
  job: {type: str, default: "", description: "The job as JSON, which may hold tokens."}
  program: {type: str, default: "", description: The node's own command in base64.}
  id: {type: str, description: The job to wait for or to stop.}
  seconds: {type: float, default: 0, description: How long to wait.}
"""


def job(
    dry_run: bool,
    state: Literal["done", "started", "awaited", "stopped"],
    job: str = "",
    program: str = "",
    id: str | None = None,
    seconds: float = 0,
) -> Json:
    if state == "done":
        return {"result": jobs.run_briefly(json.loads(job), dry_run)}
    if state == "started":
        return {"id": jobs.start(json.loads(job), base64.b64decode(program))}
    if state == "awaited":
        return jobs.wait(str(id), seconds)
    return {"stopped": jobs.running() if dry_run else jobs.stop(id)}


if __name__ == "__main__":
    serve(AnsibleModule, job, job=HIDDEN, program=HIDDEN)
