"""Builds the node's own command on the controller, and says where it is."""

from typing import Any

from sublet import node_command
from sublet.action import ControllerAction


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(self, task_vars: Any) -> dict[str, Any]:
        return {"path": str(node_command.build())}
