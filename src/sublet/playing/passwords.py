"""Ansible's prompts. It runs on a terminal that nobody sees, so each is asked here, once, and kept in memory."""

import configparser
import getpass
import os
import sys
from pathlib import Path

# Each password's setting, as a variable and in ansible.cfg, and how Ansible's prompt for it begins.
_PROMPTS = {
    "SSH": ("ANSIBLE_ASK_PASS", ("defaults", "ask_pass"), "SSH"),
    "Sudo": ("ANSIBLE_BECOME_ASK_PASS", ("privilege_escalation", "become_ask_pass"), "(BECOME|SUDO)"),
    "Vault": ("ANSIBLE_ASK_VAULT_PASS", ("defaults", "ask_vault_pass"), "Vault"),
}
_given: dict[str, str] = {}


def ask(configuration: Path) -> None:
    """For those that Ansible is set to ask for."""
    settings = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";",))
    settings.read(configuration)
    for name, (variable, key, _) in _PROMPTS.items():
        setting = os.environ.get(variable) or settings.get(*key, fallback="")
        if setting.lower() in ("1", "on", "t", "true", "y", "yes") and name not in _given and sys.stdin.isatty():
            _given[name] = getpass.getpass(f"{name} password: ")


def answers() -> dict[str, str]:
    """By the prompt's pattern. An empty answer makes Ansible say what it lacks, where none would make it wait."""
    return {rf"^{start} password[^\n]*: \Z": _given.get(name, "") for name, (*_, start) in _PROMPTS.items()}
