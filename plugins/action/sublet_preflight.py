"""Runs the module of this name, and sets the node's clock against the controller's."""

import time
from typing import Any

from sublet.playing.action import ControllerAction


class ActionModule(ControllerAction):
    def act(self, task_vars: Any, **_: Any) -> dict[str, Any]:
        sent = time.time()
        result: dict[str, Any] = self._execute_module(task_vars=task_vars)
        if "began" in result:  # Only as much as the time on the way cannot explain.
            result["clock_ahead"] = min(0, result["began"] - sent) or max(0, result["ended"] - time.time())
        return result
