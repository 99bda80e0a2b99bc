"""Runs a script of the fabric role's as a driver on the head, and judges what it finds.

Without Ray it must first run on each other node, where it only starts the workers.
"""

from typing import Any

from sublet.launch import proofs
from sublet.playing.action import ControllerAction, plain
from sublet_node.findings import Finding


class ActionModule(ControllerAction):
    def act(
        self, task_vars: Any, script: str, request: Any, id: str, token: str = "", measured: Any = None
    ) -> dict[str, Any]:
        """`id` is for the finding if the script itself fails. `measured` is an earlier proof's, to be given again."""
        host, has_ray = task_vars["sublet_host"], "addresses" not in request
        request = proofs.among(plain(request), plain(task_vars["sublet_trial"]["members"]), str(host["head"]))
        arguments = {
            "script": proofs.script(script, has_ray),
            "argument": request,
            "user": host["user"],
            "timeout": proofs.most_seconds(request),
        }
        if not has_ray:
            container = plain(task_vars["sublet_trial"]["container"])
            arguments |= {"node": task_vars["inventory_hostname"], "token": token, "container": container}
        module = "sublet_probe" if has_ray else "sublet_workers"
        result: dict[str, Any] = self._execute_module(module, arguments, task_vars=task_vars)
        if result.get("failed"):
            return result
        if problem := result.get("problem"):
            fix = "Read invoke trial.logs --unit ray." if has_ray else proofs.JOURNAL_FIX
            return self.judge(task_vars, [Finding(id, f"The test did not finish: {problem}", fix)])
        if not (found := result.get("found")):
            return {}
        findings, warnings, lines = proofs.read(found)
        for line in lines:
            self.say(line)
        measured = found.get("measured", measured)
        return {**self.judge(task_vars, findings, warnings), **({"measured": measured} if measured else {})}
