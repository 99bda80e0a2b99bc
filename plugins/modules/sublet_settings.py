from __future__ import annotations

import json

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.lease import trials
from ansible.module_utils.sublet_node.module import HIDDEN, Json, serve

DOCUMENTATION = """
module: sublet_settings
short_description: Keeps a trial's resolved settings beside the loan's logs
description: An earlier trial's settings and scripts are kept too, under its number.
options:
  loan: {type: str, required: true, description: The loan's id.}
  settings: {type: str, required: true, description: The content of settings.json.}
"""


def job(dry_run: bool, loan: str, settings: str) -> Json:
    return {"changed": trials.keep(loan, json.loads(settings), dry_run)}


if __name__ == "__main__":
    serve(AnsibleModule, job, settings=HIDDEN)
