"""Ends preflight with every finding of this node's. The head also answers for the trial as a whole."""

from pathlib import Path
from typing import Any

from sublet import trial as trials
from sublet.launch import preflight
from sublet.playing.action import ControllerAction
from sublet_node.findings import Finding


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(self, task_vars: Any, checks: str, headers: str) -> dict[str, Any]:
        """The arguments name the variables that hold each node's result of sublet_preflight and of sublet_headers."""
        name, fleet, loaded = task_vars["inventory_hostname"], self.fleet(task_vars), task_vars["sublet_trial"]
        checked, read = self.of_each(task_vars, checks), self.of_each(task_vars, headers)
        found = preflight.of_fleet(fleet, trials.load(Path(loaded["file"])), checked, read)
        speaker = fleet.head.name if fleet.head else next(iter(fleet.nodes))
        findings, warnings = ([each for each in listed if (each.node or speaker) == name] for listed in found)
        findings += map(Finding.from_json, [*checked[name]["unjudged_findings"], *loaded["problems"]])
        return self.judge(task_vars, findings, warnings)
