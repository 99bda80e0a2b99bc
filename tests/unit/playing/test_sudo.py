"""A sudo password, through Ansible's own ssh connection, to a stand-in for ssh that runs the command here."""

import json
import sys

import pytest
from cli import ROOT, run

SUDO = """
while [ "$1" != -u ]; do [ "$1" != -p ] || prompt=$2; shift; done; shift 2
[ -n "${prompt-}" ] || { echo "sudo-rs: interactive authentication is required" >&2; exit 1; }
for try in 1 2 3; do
  printf '%s' "$prompt" >&2
  read -r password
  [ "$password" != hunter2 ] || exec "$@"
  printf '\\nsudo-rs: Authentication failed, try again.\\n' >&2
done
"""


@pytest.mark.parametrize(
    ("prompt", "password", "said"),
    [
        ("%s", "hunter2", "ok=1"),
        ("[sudo: %s] Passwort: ", "hunter2", "ok=1"),
        ("[sudo: %s] Password: ", "wrong", "Incorrect sudo password"),
        ("[sudo: %s] Password: ", None, "Missing sudo password"),
    ],
    ids=["sudo", "sudo-rs", "wrong", "missing"],
)
def test_either_sudo_gets_its_password_and_a_bad_one_is_named(program, tmp_path, prompt, password, said):
    node = {
        "ansible_ssh_executable": str(program("ssh", 'for last; do :; done; exec sh -c "$last"')),
        "ansible_ssh_args": "",
        "ansible_become_exe": str(program("sudo", SUDO.replace("%s", prompt, 1))),
        "ansible_become_password": password,
        "ansible_user": "guest",
        "ansible_python_interpreter": sys.executable,
    }
    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": {"node.invalid": node}}}))
    (tmp_path / "become_plugins").symlink_to(ROOT / "playbooks/become_plugins")
    (tmp_path / "ping.yml").write_text("[{hosts: all, become: true, tasks: [ping: ]}]")
    done = run("ansible-playbook", "-i", tmp_path / "hosts.json", tmp_path / "ping.yml", expect=None)
    assert said in done.stdout + done.stderr
    assert "unreachable=0" in done.stdout
