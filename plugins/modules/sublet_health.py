from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import Finding
from ansible.module_utils.sublet_node.module import Json, serve
from ansible.module_utils.sublet_node.residents import residents

DOCUMENTATION = """
module: sublet_health
short_description: Runs each resident's own check once
description: Gives each one's state. One that was unhealthy before the loan is no finding.
options:
  declared: {type: list, elements: dict, required: true, description: The node's sublet_residents.}
  loan: {type: raw, description: The open or the last loan.}
  reported: {type: list, elements: str, default: [], description: Residents that already have a finding.}
"""


def job(declared: list[Json], loan: Any = None, reported: list[str] = []) -> Json:
    found, loan, findings, named = residents.health(declared), loan or {}, [], set(reported)
    excused = {*reported, *loan.get("excused", [])}
    unwell_before = {each["name"] for each in loan.get("baseline", {}).get("residents", []) if each["problem"]}
    for resident, each in zip(declared, found):
        each["unhealthy_before"] = each["name"] in unwell_before
        if each["problem"] and not {each["unit"], each["name"]} & excused:
            fix = f"Read {residents.logs_of(resident)} on the node."
            findings.append(Finding("resident-unhealthy", f"{each['name']} is not healthy: {each['problem']}", fix))
            named.add(each["name"])
    findings += residents.still_down(loan, found, named)
    return {"residents": found, "findings": [each.to_json() for each in findings]}


if __name__ == "__main__":
    serve(AnsibleModule, job)
