from __future__ import annotations

import json

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.module import HIDDEN, Json, serve
from ansible.module_utils.sublet_node.serving import probe, validation

DOCUMENTATION = """
module: sublet_validate
short_description: Has the trial's engine judge its commands against the staged weights
description: >-
  Gives the script's `report`, and as `absent` the findings of folders that are not there.
  The action of this name fills in these arguments, and judges both.
options:
  packed: {type: str, required: true, description: "The script and all that its commands name, as JSON."}
  runtime: {type: dict, description: "The runtime's record. Without it, only the folders are looked for."}
  store: {type: str, required: true, description: The node's store.}
  user: {type: str, required: true, description: The serving user.}
  env: {type: dict, default: {}, description: The trial's variables.}
  gpus: {type: list, elements: int, default: [], description: The GPUs that an image is given.}
"""


def job(
    packed: str,
    store: str,
    user: str,
    dry_run: bool,
    runtime: Json | None = None,
    env: Json = {},
    gpus: list[int] = [],
) -> Json:
    wanted = json.loads(packed)  # As a mapping, each of its values would be starred out of the result.
    absent = [each.to_json() for each in validation.absent(wanted["paths"], user)]
    if absent or not runtime:
        return {"absent": absent, "report": {}}
    place = probe.Place(user, runtime["path"], {**runtime.get("variables", {}), **env}, runtime.get("image"), gpus)
    return {"absent": [], "report": validation.ask(wanted, store, place, remember=not dry_run)}


if __name__ == "__main__":
    serve(AnsibleModule, job, packed=HIDDEN)
