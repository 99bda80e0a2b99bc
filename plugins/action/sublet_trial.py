"""Loads the trial and sets it against the fleet. Ansible never templates what an action returns."""

import json
from typing import Any

from sublet import context, fleet
from sublet.action import ControllerAction


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(self, task_vars: Any, trial: str, loan: str, lease: str, needs: list[str]) -> dict[str, Any]:
        nodes = {}
        for name in task_vars["ansible_play_hosts"]:
            variables = task_vars["hostvars"][name]
            # A round trip through JSON leaves plain data, without Ansible's lazy containers.
            plain = json.loads(json.dumps([variables["sublet_host"], variables["sublet_facts"]]))
            nodes[name] = fleet.Node(name, *plain)
        absent = [name for name in task_vars["groups"]["all"] if name not in nodes]
        request = context.Request(str(trial), str(loan), str(lease), list(needs), self._task.check_mode)
        return context.for_node(task_vars["inventory_hostname"], fleet.Fleet(nodes, absent), request)
