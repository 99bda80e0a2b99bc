from __future__ import annotations

from functools import partial
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import refusal
from ansible.module_utils.sublet_node.module import HIDDEN, Json, serve
from ansible.module_utils.sublet_node.serving import diffs as own_diffs
from ansible.module_utils.sublet_node.serving import probe

DOCUMENTATION = """
module: sublet_probe
short_description: Runs a read-only script with the trial's interpreter, as the serving user
description: Gives the script's line of JSON as `found`. If it fails, that is a finding with `id`, and else a `problem`.
options:
  script: {type: str, required: true, description: "Python source, or a script that begins with #!/bin/sh."}
  user: {type: str, required: true, description: The serving user.}
  id: {type: str, description: The finding's id.}
  fix: {type: str, description: The finding's fix.}
  argument: {type: raw, description: Passed to it as JSON.}
  prefix: {type: str, description: The environment. By default that of the loan's units.}
  env: {type: dict, default: {}, description: More variables.}
  timeout: {type: int, default: 300, description: The seconds that it may take.}
  image: {type: dict, description: "The image to run it in, from the runtime's record."}
  gpus: {type: list, elements: int, default: [], description: The GPUs that the image is given.}
  diffs: {type: str, default: "", description: "The trial's diffs, packed. The script sees them applied."}
"""


def job(
    script: str,
    user: str,
    id: str | None = None,
    fix: str | None = None,
    argument: Any = None,
    prefix: str | None = None,
    env: Json = {},
    timeout: int = 300,
    image: Json | None = None,
    gpus: list[int] = [],
    diffs: str = "",
) -> Json:
    place = probe.Place(user, prefix, env, image, gpus)
    try:
        shadow = partial(own_diffs.shadow, own_diffs.plan(diffs, place)) if diffs else None
        return {"found": probe.run(script, argument, place, timeout, shadow)}
    except OSError as error:
        if id:
            raise refusal(id, str(error), fix) from error
        return {"found": {}, "problem": str(error)}


if __name__ == "__main__":
    serve(AnsibleModule, job, diffs=HIDDEN)
