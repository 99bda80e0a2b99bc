"""Copies a loan's settings, scripts, logs and backups into the run directory. Needs only ansible-core."""

import base64
import os
import zlib
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        runs = Path(os.environ.get("SUBLET_RUNS") or "runs").resolve()
        run = runs / self._task.args["loan"]["id"]
        if self._task.check_mode:
            return {"changed": False, "run": str(run)}
        result: dict[str, Any] = self._execute_module(task_vars=task_vars)
        for name, packed in result.pop("packed", {}).items():
            path = (run / task_vars["inventory_hostname"] / name).resolve()
            if not path.is_relative_to(runs):
                raise AnsibleActionFail(f"{name} would leave the run directory")
            run.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(zlib.decompress(base64.b64decode(packed)))
            path.chmod(0o755 if path.suffix == ".sh" else 0o644)
        return {**result, "run": str(run)}
