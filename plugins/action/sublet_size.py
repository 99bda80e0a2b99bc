"""Plans one run. Gives it with the offload and the split decided, or refuses it."""

from typing import Any

from sublet.launch import serving
from sublet.plan import gather
from sublet.playing.action import ControllerAction


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(self, task_vars: Any, run: str) -> dict[str, Any]:
        fleet, smoke = self.fleet(task_vars), run == "smoke"
        planner = gather.from_results(fleet, *(self.of_each(task_vars, f"__sublet_{n}") for n in ("measured", "read")))
        planned = planner.run(smoke)
        self.judge(task_vars, planned.findings)
        self.say(planned.decision)
        offload = planned.sized.settings.offload_gb if planned.sized else None
        return {"run": serving.describe(planner.trial, fleet, smoke, offload, planned.layer_split)}
