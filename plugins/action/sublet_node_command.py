"""Builds the node's own command on the controller."""

import base64
from typing import Any

from sublet.loan import node_command
from sublet.playing.action import ControllerAction


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(self, task_vars: Any) -> dict[str, Any]:
        return {"content": base64.b64encode(node_command.build()).decode()}
