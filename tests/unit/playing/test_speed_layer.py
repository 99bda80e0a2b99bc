"""The connection falls back on Ansible's own in silence, so this sees that it has not. ssh and sudo are stand-ins."""

import json
import os
import sys
from pathlib import Path

import pytest
from cli import run

from sublet.playing import runner

PINGS = 4


@pytest.mark.parametrize(("transport", "logins", "is_kept"), [("sublet_warm", 1, True), ("ssh", PINGS, False)])
def test_modules_share_one_login_and_stay_packed(program, tmp_path, transport, logins, is_kept):
    log = tmp_path / "logins"
    node = {
        "ansible_ssh_executable": str(program("ssh", f'echo >> {log}; for last; do :; done; exec sh -c "$last"')),
        "ansible_ssh_args": "",
        "ansible_become_exe": str(program("sudo", 'while [ "$1" != -u ]; do shift; done; shift 2; exec "$@"')),
        "ansible_user": "guest",
        "ansible_python_interpreter": sys.executable,
    }
    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": {"node.invalid": node}}}))
    (tmp_path / "ping.yml").write_text(json.dumps([{"hosts": "all", "become": True, "tasks": [{"ping": {}}] * PINGS}]))
    variables = runner._environment() | {"ANSIBLE_TRANSPORT": transport}
    assert (
        f"ok={PINGS}"
        in run("ansible-playbook", "-i", tmp_path / "hosts.json", tmp_path / "ping.yml", **variables).stdout
    )
    assert len(log.read_text().splitlines()) == logins
    assert any(Path(os.environ["SUBLET_CACHE"]).glob("modules/*/*/*ping*")) == is_kept
