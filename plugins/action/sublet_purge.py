"""Says what a purge will remove, and then has the module of this name remove it."""

from typing import Any

from sublet.playing.action import ControllerAction


class ActionModule(ControllerAction):
    def act(self, task_vars: Any, **arguments: Any) -> dict[str, Any]:
        result: dict[str, Any] = self._execute_module("sublet_purge", {**arguments, "plan": True}, task_vars=task_vars)
        if result.get("failed") or not result["removed"] or self._task.check_mode:
            return result
        named = [each["path"] for each in result["removed"]]
        for path in named:
            self.say(f"will purge {task_vars['inventory_hostname']}:{path}")
        done: dict[str, Any] = self._execute_module("sublet_purge", {**arguments, "only": named}, task_vars=task_vars)
        return {**done, "findings": [*result["findings"], *done.get("findings", [])]}
