from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import Finding, Refusal
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_refuse
short_description: Fails a step with findings
description: A role then reports a problem as node code does.
options:
  findings: {type: list, elements: dict, required: true, description: "Each has an id, a message and a fix."}
"""


def job(findings: list[Json]) -> Json:
    raise Refusal(*map(Finding.from_json, findings))


if __name__ == "__main__":
    serve(AnsibleModule, job)
