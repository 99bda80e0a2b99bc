"""Waits for this node's Ray to listen. Fails at once, with Ray's own words, if it dies."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import layout
from ansible.module_utils.sublet_node.findings import refusal
from ansible.module_utils.sublet_node.module import serve
from ansible.module_utils.sublet_node.serving import startup


def job(address: str, head: str | None, within: int, log: str, fix: str, insist: bool, dry_run: bool) -> dict[str, Any]:
    state = startup.watch(layout.RAY_UNIT, address, within, head)
    if state == "dead" or (state == "slow" and insist):
        what = "died as it started" if state == "dead" else f"did not listen on {address} within {within} s"
        raise refusal("ray-cluster", f"Ray {what}: {startup.last_words(layout.RAY_UNIT, log)}", fix)
    return {"state": state}


if __name__ == "__main__":
    arguments = {
        **{name: {"type": "str", "required": True} for name in ("address", "log", "fix")},
        "head": {"type": "str"},
        "within": {"type": "int", "required": True},
        "insist": {"type": "bool", "default": True},
    }
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
