"""Loads the trial and sets it against the fleet. Ansible never templates what an action returns."""

from typing import Any

from sublet.launch import context
from sublet.playing.action import ControllerAction


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(self, task_vars: Any, **asked: Any) -> dict[str, Any]:
        asked.update({name: str(asked[name]) for name in ("trial", "loan", "lease")})
        request = context.Request(**asked, check_mode=self._task.check_mode)
        return context.for_node(task_vars["inventory_hostname"], self.fleet(task_vars), request)
