"""Sets each loan's members against the nodes that this play has seen. Needs only ansible-core."""

import sys
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

sys.path.append(str(Path(__file__).resolve().parents[1] / "module_utils"))

from sublet_node.lease import members


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        """`reports` names the variable that holds each node's result of sublet_guard."""
        super().run(tmp, task_vars)
        in_play, variable = list(task_vars["ansible_play_hosts_all"]), self._task.args["reports"]
        results = {name: task_vars["hostvars"].raw_get(name).get(variable, {}) for name in sorted(in_play)}
        reports = {name: result for name, result in results.items() if "loans" in result}
        findings, news = members.account_for(task_vars["inventory_hostname"], reports, in_play)
        noted = self._execute_module(module_args={"news": news}, task_vars=task_vars) if news else {}
        return {**noted, "changed": False, "findings": [each.to_json() for each in findings]}
