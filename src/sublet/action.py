"""The base of the action plugins that call the controller's code."""

from typing import Any

from ansible.plugins.action import ActionBase

from sublet_node.findings import Refusal


class ControllerAction(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            return {"changed": False, **self.act(task_vars, **self._task.args)}
        except Refusal as refusal:
            return refusal.result()

    def act(self, task_vars: Any, *args: Any, **options: Any) -> dict[str, Any]:
        raise NotImplementedError

    def say(self, progress: str) -> None:
        """For work that takes a while within one task. The runner shows lines that begin this way."""
        self._display.display(f"sublet: {progress}")
