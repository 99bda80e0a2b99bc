from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.bench import recording
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.serving import server

DOCUMENTATION = """
module: sublet_launch
short_description: Waits for the server to listen
description: Then, once for each start, it records the launch and times its first request.
options:
  seconds: {type: int, required: true, description: How long this call waits.}
  limit: {type: int, required: true, description: The seconds that the server may take to start.}
  script: {type: str, required: true, description: The path of the server's script.}
  trial: {type: dict, required: true, description: "The trial's settings, to record."}
  output_tokens: {type: int, required: true, description: For the first request.}
"""


def job(seconds: int, limit: int, script: str, trial: Json, output_tokens: int) -> Json:
    served = server.endpoint()
    if (heard := server.listen(served, seconds, limit))["listening"]:
        recording.note_launch(served, script, trial, output_tokens, limit)
    return heard


if __name__ == "__main__":
    serve(AnsibleModule, job, check_mode=False)
