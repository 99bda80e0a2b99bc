"""Has the module of this name check or apply a trial's diffs, and says once what a check left out."""

from typing import Any

from sublet.playing.action import ControllerAction


class ActionModule(ControllerAction):
    def act(self, task_vars: Any, **arguments: Any) -> dict[str, Any]:
        result: dict[str, Any] = self._execute_module("sublet_diffs", arguments, task_vars=task_vars)
        if arguments["state"] == "checked" and task_vars["sublet_host"]["is_head"]:
            for note in result.get("notes", []):
                self.say(note)
        return result
