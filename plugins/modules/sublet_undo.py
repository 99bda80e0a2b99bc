from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import system
from ansible.module_utils.sublet_node.findings import Refusal
from ansible.module_utils.sublet_node.ledger import ledger, undo
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_undo
short_description: Undoes what the ledger records
description: It undoes some steps' changes, some phases or the whole loan.
options:
  phases: {type: list, elements: str, default: [stop, files, residents, cleanup, release],
    choices: [stop, files, residents, cleanup, release], description: By default all.}
  step: {type: list, elements: str, description: By default all.}
  loan: {type: str, description: A loan's id. Any other loan is left alone.}
  ending: {type: bool, default: false, description: "The rest is to follow, and the timer finishes it if need be."}
  carry_on: {type: bool, default: false, description: "Give the findings as a result, and do not fail."}
"""


def job(
    dry_run: bool,
    phases: list[str] = [*ledger.PHASES],
    step: list[str] | None = None,
    loan: str | None = None,
    ending: bool = False,
    carry_on: bool = False,
) -> Json:
    system.outlive_terminal()
    outcome = undo.undo(phases, step, loan or None, ending=ending, dry_run=dry_run)
    if outcome.findings and not carry_on:
        raise Refusal(*outcome.findings)
    return {
        "changed": outcome.released or any(entry["kind"] not in ("check", "watch") for entry in outcome.handled),
        "diff": {"after": "", "before": "".join(f"{e['phase']}: {e['kind']} {e['name']}\n" for e in outcome.handled)},
        "loan": outcome.loan,
        "released": outcome.released,
        "reported": [e.get("resident", e["name"]) for e in outcome.handled if e["status"] != "done"],
        "findings": [finding.to_json() for finding in outcome.findings],
    }


if __name__ == "__main__":
    serve(AnsibleModule, job, phases={"choices": ledger.PHASES})
