"""Summarises the trial's checkpoint. One node's result holds the summary, and the others' are empty."""

from typing import Any

from sublet import trial as trials
from sublet.launch import context
from sublet.launch.fleet import Fleet, Node
from sublet.plan import headers
from sublet.playing.action import ControllerAction, plain
from sublet_node.findings import Refusal


class ActionModule(ControllerAction):
    def act(self, task_vars: Any, trial: Any, optional: bool = False) -> dict[str, Any]:
        """With `optional`, a failure is a result, `unread`."""
        try:
            result = self._read(task_vars, trial)
        except Refusal as refusal:
            result = refusal.result()
        if optional and result.get("failed"):
            found = result.get("findings", [])
            return {"unread": found[0]["message"] if found else result.get("msg"), "why": found}
        return result

    def _read(self, task_vars: Any, trial: Any) -> dict[str, Any]:
        name, hosts = task_vars["inventory_hostname"], self.of_each(task_vars, "sublet_host")
        facts = {node: plain(self.variables_of(task_vars, node).get("sublet_facts", {})) for node in hosts}
        fleet = Fleet({node: Node(node, hosts[node], facts[node]) for node in hosts})
        path = context.choose_trial(str(trial), fleet)
        model = trials.load(path).model
        reader, folder = headers.folder_on_node(model, fleet) or (next(iter(hosts)), None)
        if name != reader:
            return {}
        if not folder:
            return {"trial_file": str(path), "summary": headers.read(model)}
        arguments = {"path": folder, "include": model.include, "exclude": model.exclude}
        return {"trial_file": str(path), **self._execute_module("sublet_tensors", arguments, task_vars=task_vars)}
