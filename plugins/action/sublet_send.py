"""Sends a node the packages that it lacks, over Ansible's own connection.

ansible.builtin.copy would pass each through the SSH user's home, and hash it twice more.
"""

import os
from typing import Any

from sublet.playing.action import ControllerAction
from sublet_node import system
from sublet_node.findings import refusal

PROGRESS_BYTES = 64 << 20


class ActionModule(ControllerAction):
    def act(self, task_vars: Any, dest: str, files: list[Any], **room: Any) -> dict[str, Any]:
        """Each file has a `path` on the controller. The other arguments are those of sublet_receive."""
        listed = [{key: file[key] for key in ("name", "size", "sha256")} for file in files]

        def receive(**more: Any) -> dict[str, Any]:
            arguments = {"dest": dest, "files": listed, **more}
            result: dict[str, Any] = self._execute_module("sublet_receive", arguments, task_vars=task_vars)
            result.pop("invocation", None)
            return result

        before = receive(**room)
        if before.get("failed") or not before["missing"]:
            return before
        due = [file for file in files if file["name"] in before["missing"]]
        if not self._task.check_mode:
            for number, file in enumerate(due, 1):
                if file["size"] >= PROGRESS_BYTES:
                    what = f"{file['name']} ({system.amount(file['size'])}, {number} of {len(due)})"
                    self.say(f"{task_vars['inventory_hostname']}: sending {what}")
                self._connection.put_file(os.path.realpath(file["path"]), before["missing"][file["name"]])
            after = receive()
            if after.get("failed"):
                return after
            if after["missing"]:
                message = f"These files do not have their SHA-256 on arrival: {', '.join(after['missing'])}"
                fix = "Delete the controller's cached copy of each, then run this step again."
                raise refusal("checksum-mismatch", message, fix)
        return {"changed": True, "sent": [file["name"] for file in due]}
