"""How far a node's clock is ahead of the controller's."""

import shlex
from typing import Any

from sublet.measure import clocks
from sublet.playing.action import ControllerAction


class ActionModule(ControllerAction):
    def act(self, task_vars: Any) -> dict[str, Any]:
        command = shlex.join([task_vars["sublet_facts"]["python"], "-I", "-c", "import time; print(time.time())"])
        return {"clock": clocks.compare(lambda: self._low_level_execute_command(command, sudoable=False)["stdout"])}
