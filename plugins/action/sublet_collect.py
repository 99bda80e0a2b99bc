"""Copies a loan's record, settings, scripts, logs and backups into the run directory. Needs only ansible-core."""

import base64
import json
import os
import zlib
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        run = Path(os.environ.get("SUBLET_RUNS") or "runs").resolve() / self._task.args["loan"]["id"]
        if self._task.check_mode:
            return {"changed": False, "run": str(run)}
        result: dict[str, Any] = self._execute_module(task_vars=task_vars)
        packed, node = result.pop("packed", {}), task_vars["inventory_hostname"]
        try:
            for name, content in packed.items():
                _write(run, f"{node}/{name}", zlib.decompress(base64.b64decode(content)))
            if packed:
                _write(run, f"{node}/loan.json", json.dumps({"format": 1, "loan": self._task.args["loan"]}).encode())
        except OSError as error:
            # Not worth a rollback, or an unfinished teardown: the node keeps all of this.
            self._display.display(f"sublet: {node}: not copied to the run directory: {error}")
            return result
        return {**result, "run": str(run)}


def _write(run: Path, name: str, content: bytes) -> None:
    path = (run / name).resolve()
    if not path.is_relative_to(run):
        raise OSError(f"{name} would leave the run directory")
    run.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(0o755 if path.suffix == ".sh" else 0o644)
