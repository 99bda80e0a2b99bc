from __future__ import annotations

import sys

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import HIDDEN, Json, serve
from ansible.module_utils.sublet_node.serving import probe, workers

DOCUMENTATION = """
module: sublet_workers
short_description: Starts this node's workers for a proof without Ray, and on the head also runs the proof
description: On the head, gives the script's line of JSON as `found`. A script that fails is a `problem`.
options:
  script: {type: str, required: true, description: Python source.}
  argument: {type: dict, required: true, description: "Passed to it as JSON, with `head`, `peers` and `deadline`."}
  user: {type: str, required: true, description: The serving user.}
  timeout: {type: int, required: true, description: The seconds that the proof may take.}
  node: {type: str, required: true, description: This node's name.}
  token: {type: str, required: true, description: What a caller must know to be given a worker.}
  container: {type: dict, description: "For a trial with an image: that, and what its container is given."}
"""


def job(
    script: str, argument: Json, user: str, timeout: int, node: str, token: str, container: Json | None = None
) -> Json:
    try:
        seconds = timeout + argument["deadline"]
        workers.start(script, {**argument, "host_of": node}, user, token, argument["peers"], seconds, container)
        if node != argument["head"]:
            return {}
        # The driver needs only the standard library, and so no container.
        place = probe.Place(user, env={"SUBLET_TOKEN": token}, python=sys.executable if container else "python")
        return {"found": probe.run(script, argument, place, timeout)}
    except OSError as error:
        return {"problem": str(error)}


if __name__ == "__main__":
    serve(AnsibleModule, job, script=HIDDEN, token=HIDDEN)
