from __future__ import annotations

from typing import Literal

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.lease import claim
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_claim
short_description: Notes on the head that a bringup is under way, or that it no longer is
description: A second bringup is refused while the claim lasts.
options:
  bringup: {type: dict, required: true, description: "The claim, with its id."}
  state: {type: str, default: made, choices: [made, renewed, dropped], description: What to do with it.}
"""


def job(dry_run: bool, bringup: Json, state: Literal["made", "renewed", "dropped"] = "made") -> Json:
    if state == "made" and not dry_run:
        claim.make(bringup)
    elif not dry_run:
        (claim.renew if state == "renewed" else claim.drop)(bringup["id"])
    return {}


if __name__ == "__main__":
    serve(AnsibleModule, job)
