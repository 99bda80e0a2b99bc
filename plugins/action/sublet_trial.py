"""Loads the trial and sets it against the fleet. Ansible never templates what an action returns."""

import json
from typing import Any

from sublet import context, fleet
from sublet.action import ControllerAction


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(self, task_vars: Any, **asked: Any) -> dict[str, Any]:
        nodes = {}
        for name in task_vars["ansible_play_hosts"]:
            variables = task_vars["hostvars"][name]
            # A round trip through JSON leaves plain data, without Ansible's lazy containers.
            plain = json.loads(json.dumps([variables["sublet_host"], variables["sublet_facts"]]))
            nodes[name] = fleet.Node(name, *plain)
        absent = [name for name in task_vars["groups"]["all"] if name not in nodes]
        asked.update({name: str(asked[name]) for name in ("trial", "loan", "lease")})
        request = context.Request(**asked, check_mode=self._task.check_mode)
        return context.for_node(task_vars["inventory_hostname"], fleet.Fleet(nodes, absent), request)
