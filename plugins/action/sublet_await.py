"""Shows a job's progress until it has a result."""

from typing import Any

from sublet.checkpoint.jobs import JobAction


class ActionModule(JobAction):
    def act(self, task_vars: Any, id: str) -> dict[str, Any]:
        return self.follow(task_vars, id)
