"""Runs a benchmark's passes on the head. Nothing polls during a pass, so nothing of ours disturbs it."""

import secrets
from typing import Any

from sublet.action import ControllerAction, plain
from sublet.measure import figures, protocol
from sublet_node.findings import refusal


class ActionModule(ControllerAction):
    def act(self, task_vars: Any, settings: Any, label: str) -> dict[str, Any]:
        wanted, bench = protocol.checked(plain(settings)), secrets.token_hex(4)
        found = self._execute_module("sublet_server", {"action": "state"}, task_vars=task_vars)
        if found.get("state") != "serving":
            message = f"The server cannot be measured: {found.get('problem') or found.get('state') or found['msg']}"
            raise refusal("bench-failed", message, "Run invoke trial.bringup.")
        clocks = {node: each["clock"] for node, each in self.of_each(task_vars, "__telemetry_clock").items()}
        about = {"bench": bench, "label": str(label), "settings": wanted.model_dump(), "clocks": clocks}
        if (done := self._execute_module(module_args={"about": about}, task_vars=task_vars)).get("failed"):
            return dict(done)
        for phase, number, load in wanted.schedule():
            arguments = {"about": {"bench": bench, "phase": phase, "number": number}, "load": load}
            if (done := self._execute_module(module_args=arguments, task_vars=task_vars)).get("failed"):
                return dict(done)
            self.say(figures.progress(done["requests"]))
            if all(each["error"] for each in done["requests"]):
                break
        return {"bench": bench}
