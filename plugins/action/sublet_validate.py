"""Refuses a trial that its engine would refuse. On the head, gives what the engine said of the model's `attention`."""

from typing import Any

from sublet.launch import validation
from sublet.playing.action import ControllerAction, plain
from sublet_node.findings import Finding


class ActionModule(ControllerAction):
    def act(self, task_vars: Any) -> dict[str, Any]:
        host, trial = plain(task_vars["sublet_host"]), plain(task_vars["sublet_trial"])
        if not (arguments := validation.arguments(host, trial)):
            return {}
        result: dict[str, Any] = self._execute_module("sublet_validate", arguments, task_vars=task_vars)
        if result.get("failed"):
            return result
        findings = [*map(Finding.from_json, result["absent"]), *validation.findings(result["report"], trial)]
        return {**self.judge(task_vars, findings), "attention": result["report"].get("attention", [])}
