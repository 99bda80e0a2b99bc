"""Loads the trial and sets it against the fleet. Ansible never templates what an action returns."""

from typing import Any

from sublet import context, fleet
from sublet.action import ControllerAction


class ActionModule(ControllerAction):
    _requires_connection = False

    def act(self, task_vars: Any, **asked: Any) -> dict[str, Any]:
        hosts, facts = (self.of_each(task_vars, name) for name in ("sublet_host", "sublet_facts"))
        nodes = {name: fleet.Node(name, hosts[name], facts[name]) for name in hosts}
        absent = [name for name in task_vars["groups"]["all"] if name not in nodes]
        asked.update({name: str(asked[name]) for name in ("trial", "loan", "lease")})
        request = context.Request(**asked, check_mode=self._task.check_mode)
        return context.for_node(task_vars["inventory_hostname"], fleet.Fleet(nodes, absent), request)
