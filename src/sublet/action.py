"""The base of the action plugins that call the controller's code."""

import json
from typing import Any

from ansible.plugins.action import ActionBase

from sublet_node.findings import Refusal


def plain(value: Any) -> Any:
    """Without Ansible's lazy containers."""
    return json.loads(json.dumps(value))


class ControllerAction(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            return {"changed": False, **self.act(task_vars, **self._task.args)}
        except Refusal as refusal:
            return refusal.result()

    def act(self, task_vars: Any, *args: Any, **options: Any) -> dict[str, Any]:
        raise NotImplementedError

    def of_each(self, task_vars: Any, variable: str) -> dict[str, Any]:
        """By node, for those that have not failed."""
        return {name: plain(task_vars["hostvars"][name][variable]) for name in task_vars["ansible_play_hosts"]}

    def show(self, progress: str) -> None:
        """As `say`, but the next line may take its place."""
        self._display.display(f"sublet> {progress}")

    def say(self, progress: str) -> None:
        """For work that takes a while within one task. The runner shows lines that begin this way."""
        self._display.display(f"sublet: {progress}")
