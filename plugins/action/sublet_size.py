"""Plans the named runs. Gives each one's command with the offload decided, or refuses it."""

from typing import Any

from sublet import engine
from sublet.action import ControllerAction
from sublet.fleet import Fleet, Node
from sublet.plan import gather
from sublet_node.findings import Refusal


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(self, task_vars: Any, runs: list[str]) -> dict[str, Any]:
        names = ("sublet_host", "sublet_facts", "__sublet_measured", "__sublet_read")
        hosts, facts, measured, read = (self.of_each(task_vars, name) for name in names)
        if len(hosts) < len(task_vars["groups"]["all"]):
            return {}  # A node has failed, and has said why. A plan for the rest would mislead.
        fleet = Fleet({node: Node(node, hosts[node], facts[node]) for node in hosts})
        planner = gather.from_results(fleet, measured, read)
        planned = {name: planner.run(smoke=name == "smoke") for name in runs}
        waived = {(node, id) for node in hosts for id in [*planner.trial.waive, *hosts[node]["waive"]]}
        if blocking := [
            each for run in planned.values() for each in run.findings if (each.node, each.id) not in waived
        ]:
            raise Refusal(*blocking)
        for run in planned.values():
            for line in (run.decision, *run.warnings):
                self.say(line)
        return {
            name: {"command": engine.command(run.flags), "environment": engine.split_environment(run.layer_split)}
            for name, run in planned.items()
        }
