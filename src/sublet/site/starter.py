"""A new inventory, from host names alone."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

from sublet.site.writing import comment, create, inline
from sublet_node.findings import refusal

Hosts = dict[str, dict[str, Any]]

_DESTINATION = re.compile(r"(?:ssh://)?(?:(?P<user>\w[\w.@-]*)@)?(?P<host>\w[\w.-]*)(?::(?P<port>\d+))?", re.ASCII)
_GROUPS = ("all", "head", "workers", "ungrouped")


def parse_hosts(given: str) -> Hosts:
    """Each node's connection variables, by its name."""
    fix = "Give --hosts as [USER@]HOST[:PORT], with commas between. For IPv6, use a name from your SSH configuration."
    hosts: Hosts = {}
    for word in re.findall(r"[^\s,]+", given):
        parts = _DESTINATION.fullmatch(word)
        if not parts or not 0 < int(parts["port"] or 22) < 65536:
            raise refusal("bad-argument", f"{word!r} is not an SSH destination", fix)
        # Ansible confuses a node with a group of the same name.
        name = f"{parts['host']}-node" if parts["host"] in _GROUPS else parts["host"]
        if name in hosts:
            raise refusal("bad-argument", f"{parts['host']} is given twice", fix)
        variables = {
            "ansible_host": name != parts["host"] and parts["host"],
            "ansible_user": parts["user"],
            "ansible_port": parts["port"] and int(parts["port"]),
        }
        if word == "localhost":
            variables["ansible_connection"] = "local"
            variables["ansible_python_interpreter"] = "/usr/bin/python3"  # Ansible would take sublet's own, for root.
        hosts[name] = {key: value for key, value in variables.items() if value}
    if not hosts:
        raise refusal("bad-argument", "No host is named", fix)
    return hosts


def write(folder: Path, hosts: Hosts, ssh_config: Path | None) -> list[Path]:
    if os.path.lexists(folder) and not (os.path.isdir(folder) and not any(folder.glob("*"))):
        raise refusal(
            "bad-argument", f"{folder} exists already, and is left as it is", "Give --inventory a new folder."
        )
    if ssh_config and not os.path.isfile(ssh_config):
        raise refusal("bad-argument", f"There is no file {ssh_config}", "Correct --ssh-config.")
    files = {folder / "hosts.yml": _groups(hosts), folder / "group_vars/all.yml": _shared(ssh_config)}
    for path, lines in files.items():
        create(path, lines)
    return list(files)


def _groups(hosts: Hosts) -> list[str]:
    head, *workers = (f"    {inline(name)}: {inline(variables)}" for name, variables in hosts.items())
    return [
        *comment("Every node here takes part in a trial. Each needs SSH without a prompt, a known host key, and sudo."),
        *comment("The head runs the server, and must have a GPU."),
        *("head:", "  hosts:", head),
        *(["workers:", "  hosts:", *workers] if workers else []),
    ]


def _shared(ssh_config: Path | None) -> list[str]:
    options = f"-F {shlex.quote(str(ssh_config))}" if ssh_config else "-J bastion.example.com"
    return [
        *comment(
            "For every node; host_vars/NODE.yml wins over this file. docs/reference/settings.md lists the variables."
        ),
        "",
        *comment("More options for ssh."),
        f"{'' if ssh_config else '# '}ansible_ssh_common_args: {inline(options)}",
        "",
        *comment("The trial to use when --trial is not given."),
        "# sublet_default_trial: my-trial",
        "",
        *comment("Holds environments, compile caches and, on each GPU node, the whole checkpoint."),
        "# sublet_store: /var/lib/sublet/store",
    ]
