"""Ansible's sudo, which here also knows the words of sudo-rs. Before 2.21.6 it waits for its own prompt in vain.

Ansible looks beside a playbook first, so this needs no setting in a site's ansible.cfg.
"""

import importlib.util
from pathlib import Path

from ansible.plugins import become

# By its file, because Ansible gives this one its name, ansible.plugins.become.sudo.
_spec = importlib.util.spec_from_file_location("ansibles_sudo", Path(become.__file__).with_name("sudo.py"))
_spec.loader.exec_module(sudo := importlib.util.module_from_spec(_spec))

DOCUMENTATION = sudo.DOCUMENTATION


class BecomeModule(sudo.BecomeModule):
    missing = (*sudo.BecomeModule.missing, "interactive authentication is required")

    def check_password_prompt(self, b_output: bytes) -> bool:
        """sudo-rs shows `[sudo: PROMPT] Password: `, with the last word in the node's language."""
        wrapped = f"[sudo: {self.prompt}]".encode()
        is_asked = self.prompt and any(line.strip().startswith(wrapped) for line in b_output.splitlines())
        return bool(is_asked or super().check_password_prompt(b_output))
