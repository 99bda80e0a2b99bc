"""The base of the action plugins that call the controller's code.

An action reads the sublet role's sublet_host, sublet_facts and sublet_trial. All else is an argument.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ansible.plugins.action import ActionBase

from sublet.playing import proxies
from sublet_node.findings import Finding, Refusal, conclude, standing

if TYPE_CHECKING:
    from sublet.launch.fleet import Fleet


def plain(value: Any) -> Any:
    """Without Ansible's lazy containers, and with its own objects, such as a result's warnings, as text."""
    return json.loads(json.dumps(value, default=str))


class ControllerAction(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        proxies.never_ask()
        try:
            return {"changed": False, **self.act(task_vars, **self._task.args)}
        except Refusal as refusal:
            return refusal.result()

    def act(self, task_vars: Any, *args: Any, **options: Any) -> dict[str, Any]:
        raise NotImplementedError

    def of_each(self, task_vars: Any, variable: str) -> dict[str, Any]:
        """By node, for those that have not failed."""
        return {name: plain(self.variables_of(task_vars, name)[variable]) for name in task_vars["ansible_play_hosts"]}

    def variables_of(self, task_vars: Any, node: str) -> Any:
        """Not templated, which would be slow and leave a registered result as it is."""
        return self._variables.get(node) or self._variables.setdefault(node, task_vars["hostvars"].raw_get(node))

    @cached_property
    def _variables(self) -> dict[str, Any]:
        return {}

    def fleet(self, task_vars: Any) -> "Fleet":
        from sublet.launch.fleet import Fleet, Node  # Teardown's actions must load without pydantic.

        hosts, facts = (self.of_each(task_vars, name) for name in ("sublet_host", "sublet_facts"))
        nodes = {name: Node(name, hosts[name], facts[name]) for name in hosts}
        return Fleet(nodes, [name for name in task_vars["groups"]["all"] if name not in nodes])

    def judge(self, task_vars: Any, findings: Sequence[Finding], warnings: Sequence[Finding] = ()) -> dict[str, Any]:
        """Refuses with the findings that are not waived for their nodes. Gives such warnings as a task's result."""
        name, every = task_vars["inventory_hostname"], [*findings, *map(Finding.as_warning, warnings)]
        nodes = {each.node or name for each in every}
        waivers = {node: self.variables_of(task_vars, node)["sublet_trial"]["waive"] for node in nodes}
        left = standing(every, waivers.get(name, ()), waivers)
        if waived := sorted({each.id for each in every if each.stops and each not in left}):
            self.say(f"{name}: waived {', '.join(waived)}")
        for warning in (each for each in left if not each.stops):
            self._display.warning(str(replace(warning, node=warning.node or name)))
        return conclude(left)

    def show(self, progress: str) -> None:
        """As `say`, but the next line may take its place."""
        self._display.display(f"sublet> {progress}")

    def say(self, progress: str) -> None:
        """For work that takes a while within one task. The runner shows lines that begin this way."""
        self._display.display(f"sublet: {progress}")
