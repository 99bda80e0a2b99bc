"""Runs each resident's own check once."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.findings import Finding
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.residents import residents


def job(declared: list[dict[str, Any]], loan: Any, reported: list[str], dry_run: bool) -> dict[str, Any]:
    """One that `loan` found unhealthy, or that is `reported` already, is listed but is no problem."""
    found = residents.health(declared)
    excused = set(reported).union((loan or {}).get("excused", []))
    findings = [
        Finding(
            "resident-unhealthy",
            f"{each['name']} is not healthy: {each['problem']}",
            f"Read {residents.logs_of(resident)} on the node.",
        ).to_json()
        for resident, each in zip(declared, found)
        if each["problem"] and not {each["unit"], each["name"]} & excused
    ]
    named = {each["name"] for each in found if each["problem"] and not {each["unit"], each["name"]} & excused}.union(
        reported
    )
    findings += (each.to_json() for each in residents.still_down(loan or {}, found, named))
    unwell_before = {each["name"] for each in (loan or {}).get("baseline", {}).get("residents", []) if each["problem"]}
    found = [{**each, "unhealthy_before": each["name"] in unwell_before} for each in found]
    return {"residents": found, "findings": findings}


if __name__ == "__main__":
    arguments = {
        "declared": {"type": "list", "required": True},
        "loan": {"type": "raw"},
        "reported": {"type": "list", "default": []},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
