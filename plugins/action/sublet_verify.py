"""Has a node verify weights: a source folder, or its copies. Much reading is done apart, at low priority."""

from typing import Any

from sublet.checkpoint.jobs import JobAction, hub_of
from sublet.playing.action import plain


class ActionModule(JobAction):
    def act(self, task_vars: Any, what: str, kind: str, settings: Any) -> dict[str, Any]:
        settings = plain(settings)
        if kind == "check":
            settings["hub"] = hub_of(task_vars["sublet_host"], settings["manifest"])
        job = self.job(task_vars, what, kind, settings)
        result: dict[str, Any] | None = self.call(task_vars, "done", job=job)["result"]
        return result or self.follow(task_vars, self.start(task_vars, job))
