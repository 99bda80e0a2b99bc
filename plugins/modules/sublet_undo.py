"""Undoes what the ledger records: one step's changes, some phases, or the whole loan."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import system
from ansible.module_utils.sublet_node.findings import Refusal
from ansible.module_utils.sublet_node.ledger import ledger, undo
from ansible.module_utils.sublet_node.module import serve


def job(
    phases: list[str], step: list[str] | None, loan: str | None, ending: bool, carry_on: bool, dry_run: bool
) -> dict[str, Any]:
    """With `carry_on` findings are returned and do not fail the task, so that a teardown goes on."""
    system.outlive_terminal()
    outcome = undo.undo(phases, step, loan or None, ending=ending, dry_run=dry_run)
    if outcome.findings and not carry_on:
        raise Refusal(*outcome.findings)
    names = {
        "after": "",
        "before": "".join(f"{e['phase']}: {e['kind']} {e['name']}\n" for e in outcome.handled),
    }
    return {
        "changed": outcome.released or any(entry["kind"] not in ("check", "watch") for entry in outcome.handled),
        "diff": names,
        "loan": outcome.loan,
        "released": outcome.released,
        "reported": [e.get("resident", e["name"]) for e in outcome.handled if e["status"] != "done"],
        "findings": [finding.to_json() for finding in outcome.findings],
    }


if __name__ == "__main__":
    arguments = {
        "phases": {
            "type": "list",
            "elements": "str",
            "choices": ledger.PHASES,
            "default": list(ledger.PHASES),
        },
        "step": {"type": "list", "elements": "str"},
        "ending": {"type": "bool", "default": False},
        "loan": {"type": "str"},
        "carry_on": {"type": "bool", "default": False},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
