"""Host keys and prompts, against an SSH server on loopback that lets anyone in and runs nothing."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import paramiko
import pexpect
import pytest
from cli import BIN, ROOT, environment, ids, invoke_json, run
from stand_ins import refused

from sublet.playing import runner, ssh


class Door(paramiko.ServerInterface):
    def __init__(self, folder, keys):
        self.folder, self.keys, self.logins = folder, keys, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.options = ["-F", str(folder / "config")]
        (folder / "config").write_text(
            f"HostName 127.0.0.1\nPort {self.port}\nIdentityFile {keys}/%r\nUser other\nIdentityAgent none\n"
            f"UserKnownHostsFile {folder}/known\nGlobalKnownHostsFile /dev/null\n"
        )

    def serve(self):
        with suppress(OSError):
            while True:
                transport = paramiko.Transport(self.listener.accept()[0])
                for name in ("own", "own-ecdsa"):
                    transport.add_server_key(paramiko.PKey.from_path(self.keys / name))
                transport.start_server(threading.Event(), self)

    def get_allowed_auths(self, username):
        return "publickey"

    def check_auth_publickey(self, username, key):
        self.logins.append(username)
        return paramiko.AUTH_SUCCESSFUL

    def know(self, *lines):
        public = {file.stem.replace("-", "_"): file.read_text().strip() for file in self.keys.glob("*.pub")}
        text = "".join(f"{line}\n" for line in lines).format(it=f"[127.0.0.1]:{self.port}", **public)
        (self.folder / "known").write_text(text)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name, kind in {"own": "ed25519", "own-ecdsa": "ecdsa", "other": "ed25519"}.items():
        subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", folder / name], check=True)
    return folder


@pytest.fixture
def door(tmp_path, keys, monkeypatch):
    for name in ("SSH_AUTH_SOCK", "ANSIBLE_HOST_KEY_CHECKING", "DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    made = Door(tmp_path, keys)
    threading.Thread(target=made.serve, daemon=True).start()
    with made.listener:
        yield made
        made.listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    "lines",
    [["{it} {own}"], ["{it} {own}", "{it} {other}"], ["{it} {own_ecdsa}"], ["127.0.0.1 {own}"], ["*\t{own}"]],
    ids=["listed", "one-of-two", "less-preferred-type", "without-its-port", "wildcard"],
)
def test_paramiko_accepts_the_host_keys_that_openssh_does(door, lines):
    door.know(*lines)
    with ssh.connect("node-a", door.options, "node-a") as transport:
        assert transport.is_authenticated()


@pytest.mark.parametrize(
    "lines",
    [
        [],
        ["{it} {other}"],
        ["elsewhere {own}"],
        ["{it} {own}", "@revoked * {own}"],
        ["{it} {other}", "127.0.0.1 {own}"],
        ["@cert-authority * {own}"],
    ],
    ids=["unknown", "changed", "another-hosts", "revoked", "changed-on-this-port", "an-authoritys"],
)
def test_paramiko_refuses_any_other_before_it_logs_in(door, lines):
    door.know(*lines)
    with refused("unreachable", "host key"), ssh.connect("node-a", door.options, "node-a"):
        pass
    assert door.logins == []


def test_a_task_refuses_an_unknown_host_key_before_it_logs_in(door, tmp_path):
    variables = {"ansible_ssh_common_args": " ".join(door.options), "sublet_fabric_interface": "eth0"}
    (tmp_path / "hosts.json").write_text(json.dumps({"head": {"hosts": {"node-a": variables}}}))
    door.know()
    with tempfile.TemporaryDirectory() as short:  # A socket's path is limited.
        status = invoke_json(
            "trial.status", "--inventory", tmp_path / "hosts.json", expect=1, ANSIBLE_SSH_CONTROL_PATH_DIR=short
        )
    assert ids(status) == [("node-a", "unreachable")]
    assert "host key" in status["findings"][0]["message"].lower()
    assert (door.logins, (tmp_path / "known").read_text()) == ([], "")


@pytest.fixture
def vaulted(tmp_path):
    """A command that needs the vault's password and reaches no node."""
    inventory = shutil.copytree(ROOT / "inventory/example", tmp_path / "inventory")
    (tmp_path / "password").write_text("open $esame")
    run("ansible-vault", "encrypt", "--vault-password-file", tmp_path / "password", inventory / "host_vars/node-b.yml")
    return [str(BIN / "invoke"), "trial.command", "--inventory", str(inventory), "--trial", "qwen3.5-397b"]


def test_ansibles_prompts_are_asked_on_the_operators_terminal_and_fail_where_there_is_none(vaulted):
    asking = {"ANSIBLE_BECOME_ASK_PASS": "yes", "ANSIBLE_ASK_VAULT_PASS": "true"}
    task = pexpect.spawn(vaulted[0], vaulted[1:], cwd=ROOT, env=environment(**asking), encoding="utf-8", timeout=120)
    for prompt, answer in (("Sudo password: ", "hunter2"), ("Vault password: ", "open $esame")):
        task.expect_exact(prompt)
        task.sendline(answer)
    said = task.read()
    assert task.wait() == 0, said
    assert "vllm serve" in said
    assert "hunter2" not in said
    assert "esame" not in said

    assert "vault password" in run(*vaulted, expect=2, timeout=120, **asking).stderr


def test_no_variable_of_the_operators_stays_in_the_runners_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("ANSIBLE_BECOME_PASS", secret := os.urandom(8).hex())
    kept = {}

    def look(_):
        for file in Path(tmp_path).rglob("*"):
            with suppress(OSError):
                kept[file.name] = file.read_text()

    runner.play(["inventory"], ROOT / "inventory/example", runner.Listener(doing=look)).checked()
    assert "variables.json" in kept
    assert [name for name, content in kept.items() if secret in content] == []
