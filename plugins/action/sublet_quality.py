"""Records the server's token probabilities, or compares them with a recording's. Gives the `file` that it wrote."""

import json
from pathlib import Path
from typing import Any

from sublet import paths
from sublet.playing.action import ControllerAction, plain
from sublet.quality import measuring, records, settings
from sublet_node.findings import Finding, Refusal, refusal


class ActionModule(ControllerAction):
    def act(self, task_vars: Any, wanted: Any, against: str = "", label: str = "") -> dict[str, Any]:
        def ask(action: str, items: Any, streams: int = 1) -> dict[str, Any]:
            arguments = {"action": action, "packed": json.dumps(items), "streams": streams}
            result: dict[str, Any] = plain(self._execute_module(module_args=arguments, task_vars=task_vars))
            if result.get("failed"):
                failure = Finding("task-failed", str(result.get("msg")), "Run invoke trial.status.")
                raise Refusal(*map(Finding.from_json, result.get("findings", [failure.to_json()])))
            return result

        if not (loan := task_vars["sublet_facts"]["loan"]):
            raise refusal("step-missing", "No server has been started", "Run invoke trial.bringup.")
        server = measuring.Server(ask, self.show)
        if against:
            found = measuring.compare(server, records.find(str(against)))
        else:
            found = measuring.record(server, settings.checked(plain(wanted)))
        folder = Path(paths.runs(), loan["id"])
        return {"file": str(records.write(folder, {**found, "name": str(loan["trial"]), "label": str(label)}))}
