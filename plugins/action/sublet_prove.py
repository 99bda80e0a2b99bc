"""Runs a script of the fabric role's as a Ray driver on this node, and judges what it finds."""

from pathlib import Path
from typing import Any

from sublet.launch import proofs
from sublet.playing.action import ControllerAction, plain
from sublet_node.findings import Finding


class ActionModule(ControllerAction):
    def act(self, task_vars: Any, script: str, request: Any, id: str) -> dict[str, Any]:
        """`id` is for the finding if the script itself fails."""
        request = {**plain(request), "members": plain(task_vars["sublet_trial"]["members"])}
        source = "\n".join(Path(self._find_needle("files", name)).read_text() for name in ("cluster.py", script))
        arguments = {
            "script": source.replace("\nfrom cluster import", "\nfrom __main__ import"),
            "argument": request,
            "user": task_vars["sublet_host"]["user"],
            "timeout": proofs.most_seconds(request),
        }
        result: dict[str, Any] = self._execute_module("sublet_probe", arguments, task_vars=task_vars)
        if result.get("failed"):
            return result
        if problem := result.get("problem"):
            failure = Finding(id, f"The test did not finish: {problem}", "Read invoke trial.logs --unit ray.")
            return self.judge(task_vars, [failure])
        found = result["found"]
        findings, warnings, lines = proofs.read(found)
        for line in lines:
            self.say(line)
        return {**self.judge(task_vars, findings, warnings), **{key: found[key] for key in found.keys() & {"measured"}}}
