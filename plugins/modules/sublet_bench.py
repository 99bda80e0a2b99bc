from __future__ import annotations

from typing import Literal

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.bench import recording
from ansible.module_utils.sublet_node.findings import refusal
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.serving import server

DOCUMENTATION = """
module: sublet_bench
short_description: Does a benchmark's work on the head
description: The action of this name calls it, and takes other arguments.
options:
  action: {type: str, required: true, choices: [check, note, pass],
    description: "Check the server, record a benchmark or send one pass."}
  about: {type: dict, description: "What to record, or which pass this is."}
  load: {type: dict, description: "The streams, and their prompt and output tokens."}
"""


def job(action: Literal["check", "note", "pass"], about: Json | None = None, load: Json | None = None) -> Json:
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
    serve(AnsibleModule, job, check_mode=False)
