"""Writes a small file on the node, from `content` or from the controller's file `src`.

ansible.builtin.copy leaves a new file readable by all until it sets the mode, and expands $VARIABLES in `src`.
"""

import base64
from pathlib import Path
from typing import Any

from sublet.playing.action import ControllerAction


class ActionModule(ControllerAction):
    def act(self, task_vars: Any, src: str = "", content: str = "", **where: str) -> dict[str, Any]:
        encoded = base64.b64encode(Path(src).read_bytes() if src else content.encode()).decode()
        return dict(self._execute_module("sublet_put", {**where, "content": encoded}, task_vars=task_vars))
