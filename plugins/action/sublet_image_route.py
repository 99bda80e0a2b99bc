"""Fetches a trial's image, and says which nodes' stores are to get its layers."""

from typing import Any

from sublet.checkpoint import work
from sublet.playing.action import ControllerAction, plain
from sublet.runtime import images, lock
from sublet.trial import Runtime
from sublet_node import system


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(self, task_vars: Any, runtime: Any, machine: str, lacking: Any) -> dict[str, Any]:
        locked, hosts = (
            lock.obtain(Runtime.model_validate(runtime), str(machine)),
            self.of_each(task_vars, "sublet_host"),
        )
        if task_vars["inventory_hostname"] == lacking[0]:
            size = system.amount(sum(each.size for each in locked.packages))
            self.say(f"fetching {runtime['image']}, {size}")
        waived = plain(task_vars["sublet_trial"]["settings"]["waive"])
        return {"work": work.bringing(images.bundle(locked), {name: hosts[name] for name in lacking}, waived)}
