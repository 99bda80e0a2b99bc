"""The ssh arguments with which Ansible reaches this host, for the tunnel and for following logs."""

import shlex
from typing import Any

from sublet.playing.action import ControllerAction


class ActionModule(ControllerAction):
    def act(self, task_vars: Any) -> dict[str, Any]:
        if self._connection.transport == "local":
            return {"is_local": True, "options": [], "destination": "localhost"}
        option = self._connection.get_option
        words = shlex.split(option("ssh_args") or "")
        for flag, name in (("-p", "port"), ("-i", "private_key_file"), ("-l", "remote_user")):
            words += [flag, str(option(name))] if option(name) else []
        for name in ("ssh_common_args", "ssh_extra_args"):
            words += shlex.split(option(name) or "")
        return {"is_local": False, "options": words, "destination": option("host") or task_vars["inventory_hostname"]}
