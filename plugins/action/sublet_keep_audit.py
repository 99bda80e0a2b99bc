"""Adds a node's audit to its loan's run directory, for the report. Needs only ansible-core."""

import json
import os
import time
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        audit, node = self._task.args["audit"], task_vars["inventory_hostname"]
        folder = Path(os.environ.get("SUBLET_RUNS") or "runs", os.path.basename(audit["loan"] or ""), node)
        kept = {"format": 1, "at": round(time.time()), **{key: audit[key] for key in ("compared", "differences")}}
        try:
            if (folder / "loan.json").exists() and not self._task.check_mode:
                (folder / "audit.json").write_text(json.dumps(kept))
        except OSError as error:
            self._display.display(f"sublet: {node}: its audit was not copied to the run directory: {error}")
        return {"changed": False}
