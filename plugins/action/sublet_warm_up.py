"""Readies a node for the server's start. That only saves time, so nothing that goes wrong here fails the step."""

from typing import Any

from sublet.launch import warm_up
from sublet.playing.action import ControllerAction, plain
from sublet_node import system


class ActionModule(ControllerAction):
    def act(self, task_vars: Any, seconds: int) -> dict[str, Any]:
        given = (plain(task_vars[name]) for name in ("sublet_host", "sublet_facts", "sublet_trial"))
        if seconds <= 0 or not (arguments := warm_up.arguments(*given)):
            return {}
        result = self._execute_module("sublet_warm_up", {**arguments, "seconds": seconds}, task_vars=task_vars)
        node = task_vars["inventory_hostname"]
        if result.get("failed"):
            self.say(f"{node}: nothing was read ahead, so the start may take longer: {result.get('msg')}")
        elif result["cut_short"]:
            self.say(f"{node}: read {system.amount(result['read'])} ahead, and stopped because {result['cut_short']}")
        return {"read": result.get("read", 0), "may_import": result.get("may_import", False)}
