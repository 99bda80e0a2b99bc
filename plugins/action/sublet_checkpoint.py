"""Lists a checkpoint's files with their hashes, from the hub or from a folder on the controller."""

from typing import Any

from sublet import checkpoint
from sublet.action import ControllerAction
from sublet.trial import Model


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(self, task_vars: Any, model: Any, known: Any) -> dict[str, Any]:
        return {"manifest": checkpoint.manifest(Model.model_construct(**model), known, self.say)}
