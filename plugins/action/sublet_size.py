"""Plans one run. Gives it with the offload and the split decided, or refuses it."""

from typing import Any

from sublet.launch import serving
from sublet.plan import gather
from sublet.playing.action import ControllerAction


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(self, task_vars: Any, run: str, hardware: str, headers: str) -> dict[str, Any]:
        """`hardware` and `headers` name the variables that hold each node's result of those modules."""
        fleet, smoke = self.fleet(task_vars), run == "smoke"
        planner = gather.from_results(fleet, self.of_each(task_vars, hardware), self.of_each(task_vars, headers))
        decided = planner.decide(smoke)
        self.judge(task_vars, decided.findings)
        self.say(decided.said)
        return {"run": serving.describe(planner.trial, fleet, smoke, decided.value, decided.layer_split)}
