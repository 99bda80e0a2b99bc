"""Chooses the weights to archive or delete, says which they are, and refuses those that are in use."""

from typing import Any

from sublet.checkpoint import work
from sublet.playing.action import ControllerAction, plain
from sublet_node.findings import refusal


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(self, task_vars: Any, disposal: str, name: str, key: str, held: Any) -> dict[str, Any]:
        hosts = self.of_each(task_vars, "sublet_host")
        if absent := [each for each in task_vars["groups"]["all"] if each not in hosts]:
            message = f"The weights are kept, because {', '.join(absent)} failed or was left out"
            raise refusal("step-missing", message, f"Fix that, then run invoke checkpoint.{disposal}.")
        chosen = work.putting_away(disposal, name, key, hosts, held := plain(held))
        once = f", once the archive on {chosen['archive']} has been read back" * bool(chosen["archive"])
        for copy in work.doomed(chosen, held):
            self.say(f"will delete {copy}{once}")
        return {"work": chosen}
