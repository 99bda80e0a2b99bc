from __future__ import annotations

import json
import os

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import HIDDEN, Json, serve
from ansible.module_utils.sublet_node.serving import probe, warm_up

DOCUMENTATION = """
module: sublet_warm_up
short_description: Fills the engine's caches, and reads its files and the weights into RAM that is free
description: >-
  Gives the bytes `read`, as `cut_short` why it stopped early, and whether there is RAM that it `may_import` into.
  The action of this name fills in these arguments.
options:
  packed: {type: str, required: true, description: "The engine's script and what is to be read, as JSON."}
  prefix: {type: str, required: true, description: The runtime's folder.}
  store: {type: str, required: true, description: The node's store.}
  user: {type: str, required: true, description: The serving user.}
  env: {type: dict, required: true, description: The variables for the script.}
  seconds: {type: int, required: true, description: The most that it may take.}
  rate_limit: {type: int, description: In bytes a second.}
"""


def job(
    packed: str, prefix: str, store: str, user: str, env: Json, seconds: int, rate_limit: int | None = None
) -> Json:
    os.nice(19)  # Disk schedulers that have priorities follow this too.
    return warm_up.run(json.loads(packed), store, probe.Place(user, prefix, env), seconds, rate_limit)


if __name__ == "__main__":
    serve(AnsibleModule, job, check_mode=False, packed=HIDDEN)
