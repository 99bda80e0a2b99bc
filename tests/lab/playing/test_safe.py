"""One loan with everything awkward at once. These tests share it, and run in order.

node-a and node-c are reached through node-b, on another port, as a user whose sudo wants a password.
"""

import json
import os
import shlex
import signal
import tempfile
import textwrap
import threading
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import mock_hub
import pexpect
import pytest
import safety
import yaml
from cli import BIN, ROOT, environment, ids, invoke, lab_trial, read_until, run, start
from lab_nodes import as_server, host, is_active, ledger
from rig import SWITCHES, Rig, eventually, put
from shards import sharded

from sublet import lab

pytestmark = [pytest.mark.lab, pytest.mark.full]

NAMES = ("node-a", "node-c")
ROOM = "/data/safe-test"
ODD = 'it\'s "odd" $HOME ${PATH} $(echo) %h 100% {{ 1 + 1 }} {% if\nfalse'
# systemd refuses to run a program that has a quote or a newline in its path.
PYTHON = f"{ROOM}/odd $HOME %h/python3"
PASSWORD, API_KEY, HUB_TOKEN = (f"{kind}{os.urandom(12).hex()}" for kind in ("sudo $%' ", "key-", "hf_"))
SECRETS = [each[-24:] for each in (PASSWORD, API_KEY, HUB_TOKEN)]

MOVE_IN = f"""
set -e
useradd --create-home --shell /bin/sh guest
chpasswd < /root/onlooker/password
printf 'guest ALL=(ALL) ALL\nDefaults:guest timestamp_timeout=0\n' > /etc/sudoers.d/guest
install -D -m 644 /home/ops/.ssh/authorized_keys /home/guest/.ssh/authorized_keys
mkdir -p {shlex.quote(os.path.dirname(PYTHON))}
ln -s /usr/bin/python3 {shlex.quote(PYTHON)}
chmod +x {ROOM}/python
ssh-keygen -q -t ed25519 -N '' -f {ROOM}/host_key
systemd-run --collect --unit=other-sshd /usr/sbin/sshd -D -p 2222 -h {ROOM}/host_key
"""
MOVE_OUT = f"""
[ ! -e /var/lib/sublet/sublet-node ] || /var/lib/sublet/sublet-node give-back
systemctl stop other-sshd sublet-transfer user-$(id -u guest).slice
userdel --force --remove guest
rm -rf /etc/sudoers.d/guest {ROOM} {SWITCHES}
"""


class Literal(str):
    """What an operator marks !unsafe, since Ansible takes the inventory's other text for templates."""


class Dumper(yaml.SafeDumper):
    pass


Dumper.add_representer(Literal, lambda dumper, text: dumper.represent_scalar("!unsafe", str(text), '"'))


class Guarded(Rig):
    def __init__(self, folder, sockets):
        (odd := folder / ODD).mkdir()
        super().__init__(
            folder,
            NAMES,
            ansible_ssh_common_args=f"-F {folder}/ssh_config",
            ansible_port=2222,
            ansible_user="guest",
            ansible_control_path_dir=sockets,
            ansible_python_interpreter=f"{ROOM}/python",
            sublet_fuse="120s",
        )
        self.known, self.said = folder / "known_hosts", []
        self.keys = {
            f"[10.77.0.{number}]:2222": node.check_output(f"cat {ROOM}/host_key.pub")
            for number, node in zip((11, 13), self.nodes, strict=True)
        }
        self.know(self.keys)
        (folder / "ssh_config").write_text(
            "Host node-a\nHostName 10.77.0.11\nHost node-c\nHostName 10.77.0.13\n"
            f"Host node-a node-c\nProxyJump node-b\nUserKnownHostsFile {self.known}\nStrictHostKeyChecking ask\n"
            f'Host *\nInclude "{lab.state()}/ssh_config"\n'
        )
        for name, content in (("sudo", PASSWORD), ("vault", "open sesame"), ("key", API_KEY)):
            (odd if name == "key" else folder).joinpath(name).write_text(content)
        self.variables = {
            "ANSIBLE_BECOME_PASSWORD_FILE": str(folder / "sudo"),
            "ANSIBLE_VAULT_PASSWORD_FILE": str(folder / "vault"),
            "SUBLET_RUNS": str(odd / "runs"),
            "TMPDIR": tempfile.mkdtemp(dir=sockets),
        }
        encrypt = ["ansible-vault", "encrypt", "--vault-password-file", folder / "vault", "--output", "-"]
        vaulted = "ansible_become_password: !vault |\n" + textwrap.indent(run(*encrypt, folder / "sudo").stdout, "  ")

        words = ["sh", "-c", f'printf %s "$0" > {ROOM}/started', Literal(ODD)]
        script = {"start": words, "stop": f"rm {ROOM}/started", "running": f"test -e {ROOM}/started"}
        self.change("node-a", vaulted, sublet_env={"PYTHONPATH": "/opt/stand-in", "ODD": Literal(ODD)})
        self.change(
            "node-c",
            sublet_archive=Literal(f"{ROOM}/archive/{ODD}"),
            sublet_rate_limit="500kB",
            sublet_residents=[{"name": Literal(ODD), **script}],
        )
        (odd / "E=8 $HOME.json").write_text("{}")
        self.trial = lab_trial(
            odd,
            ODD,
            model={"source": f"node-a:{ROOM}/weights/{ODD}"},
            serve={"pipeline-parallel-size": 2, "served-model-name": ODD, "chat-template": ODD},
            api_key_file="key",
            moe_configs=".",
            known_answer={"prompt": f"Repeat {ODD}", "expect": ODD},
        )

    def change(self, name, more="", **variables):
        file = self.inventory / f"host_vars/{name}.yml"
        before = yaml.safe_load(file.read_text()) if file.exists() else {}
        file.write_text(yaml.dump(before | {"sublet_store": f"{ROOM}/store", **variables}, Dumper=Dumper) + more)

    def know(self, keys):
        self.known.write_text("".join(f"{name} {key}\n" for name, key in keys.items()))

    def invoke(self, *argv, **options):
        done = super().invoke(*argv, **options)
        self.said += [done.stdout, done.stderr]
        return done

    def json(self, *argv, **options):
        return json.loads(self.invoke(*argv, "--json", **options).stdout)


@contextmanager
def sampling(look):
    over = threading.Event()

    def keep_looking():
        while not over.wait(0.5):
            look()

    thread = threading.Thread(target=keep_looking)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@pytest.fixture(scope="module")
def lent(prepared, tmp_path_factory):
    nodes = a, c = list(map(host, NAMES))
    with (
        safety.looking_on(nodes) as since,
        tempfile.TemporaryDirectory() as short,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            for node in nodes:
                put(node, f"{safety.FOLDER}/password", f"guest:{PASSWORD}\n")
                put(node, f"{ROOM}/python", f'#!/bin/sh\nexec {shlex.quote(PYTHON)} "$@"\n')
                node.check_output("sh -c %s", MOVE_IN)
            put(a, f"{ROOM}/shards.py", (ROOT / "tests/unit/shards.py").read_text())
            make = "import shards; [open(name, 'wb').write(data) for name, data in shards.sharded(2 << 20).items()]"
            weights = f"{ROOM}/weights/{ODD}"
            a.check_output(f"mkdir -p %s && cd %s && PYTHONPATH={ROOM} python3 -Bc %s", weights, weights, make)
            c.check_output(f"mkdir -p %s && touch {ROOM}/started", f"{ROOM}/archive/{ODD}")

            made = Guarded(tmp_path_factory.mktemp("safe"), short)
            made.since, made.passing = since, set()
            for name, value in made.variables.items():
                patch.setenv(name, value)

            def look():
                """At the controller's command lines, and the runner's files while they last."""
                for file in (*Path("/proc").glob("[0-9]*/cmdline"), *Path(made.variables["TMPDIR"]).rglob("*")):
                    with suppress(OSError):
                        if file.name != "hub-token" or file.stat().st_mode & 0o077:
                            made.passing.add(file.read_bytes())

            with sampling(look):
                yield made
        finally:
            for node in nodes:
                node.run("sh -c %s", MOVE_OUT)


def test_ansible_refuses_an_unknown_and_a_changed_host_key(lent):
    names, keys = zip(*lent.keys.items(), strict=True)
    lent.know({names[0]: keys[1]})
    try:
        refused = lent.json("trial.status", expect=1)
    finally:
        lent.know(lent.keys)
    assert ids(refused) == [(name, "unreachable") for name in NAMES]
    assert all("host key" in each["message"].lower() for each in refused["findings"])


def test_a_sudo_password_can_be_typed_or_plain_and_a_missing_one_is_said(lent, monkeypatch):
    """node-a's is in the vault."""
    monkeypatch.delenv("ANSIBLE_BECOME_PASSWORD_FILE")
    [missing] = lent.json("trial.status", expect=1, ANSIBLE_BECOME_ASK_PASS="true", timeout=120)["findings"]
    assert missing["node"] == "node-c"
    assert "password" in missing["message"]

    argv, asking = ["trial.audit", "--inventory", str(lent.inventory)], environment(ANSIBLE_BECOME_ASK_PASS="true")
    task = pexpect.spawn(str(BIN / "invoke"), argv, cwd=ROOT, env=asking, encoding="utf-8", timeout=120)
    task.expect_exact("Sudo password: ")
    task.sendline(PASSWORD)
    lent.said.append(task.read())
    assert task.wait() == 0, lent.said[-1]

    (plain := lent.inventory / "group_vars/workers.yml").write_text(json.dumps({"ansible_become_password": PASSWORD}))
    try:
        assert lent.json("trial.status")["state"] == "idle"
    finally:
        plain.unlink()


def test_a_gated_model_is_sent_from_the_controller(lent, node_a):
    trial = lab_trial(lent.folder, model={"source": "org/tiny"}, serve={"pipeline-parallel-size": 2})
    with mock_hub.serving(sharded(1 << 20)) as hub:
        hub.token = HUB_TOKEN
        variables = {"HF_ENDPOINT": hub.url, "HF_TOKEN": HUB_TOKEN, "HF_HOME": str(lent.folder / "hub")}
        staged = lent.json("trial.stage", "--trial", trial, no_proxy="127.0.0.1", **variables)
    assert sorted(staged["copied"]["node-a"]["files"]) == sorted(sharded())
    node_a.check_output(f"cd {ROOM}/store/checkpoints/*/ && sha256sum -c ../*.sha256")


def test_bringup_sends_the_packages_renews_the_deadline_and_serves(lent, node_a, node_c):
    lent.switch("loading")
    with lent.start_bringup() as bringup:
        try:
            eventually(lambda: bringup.poll() is not None or is_active(node_a, "sublet-server"), 600)
            eventually(lambda: bringup.poll() is not None or lent.is_loading())
            if bringup.poll() is None:
                first = ledger(node_c)["loan"]["deadline"]
                eventually(lambda: bringup.poll() is not None or ledger(node_c)["loan"]["deadline"] > first)
        finally:
            node_a.run(f"rm {SWITCHES}/loading")
            lent.said.append(said := bringup.communicate(timeout=300)[0])
    assert bringup.returncode == 0, said
    assert "not renewed" not in said
    assert node_c.run(f"ls {ROOM}/store/environments/*/.sublet-built").succeeded
    lent.token = node_a.file("/run/sublet/ray-token").content_string


def test_awkward_text_reaches_the_server_as_it_was_written(lent, node_a):
    process = f"/proc/{node_a.check_output('systemctl show --value -p MainPID sublet-server')}"
    words = node_a.file(f"{process}/cmdline").content_string.split("\0")
    assert [words[words.index(flag) + 1] for flag in ("--served-model-name", "--chat-template")] == [ODD, ODD]
    assert f"ODD={ODD}" in node_a.file(f"{process}/environ").content_string.split("\0")
    assert node_a.check_output("readlink /run/sublet/model") == f"{ROOM}/weights/{ODD}"
    assert node_a.check_output("ls /run/sublet/moe-configs") == "E=8 $HOME.json"
    assert lent.json("trial.ask", "--raw", "--prompt", f"Repeat {ODD}")["answer"] == f"Repeat {ODD}"
    status = lent.json("trial.status")
    assert (status["trial"], status["endpoint"]["model"]) == (ODD, ODD)
    assert [(each["name"], each["state"]) for each in status["nodes"]["node-c"]["residents"]] == [(ODD, "stopped")]


def test_the_sampler_and_the_timer_run_a_python_with_an_awkward_path(lent, node_c):
    lent.json("trial.bench", "--output-tokens", 2, "--passes", 1, "--label", ODD)
    logs = f"/var/lib/sublet/logs/{ledger(node_c)['loan']['id']}"
    assert node_c.file(f"{logs}/telemetry.jsonl").size > 0
    node_c.check_output(f"touch {ROOM}/started")  # The timer stops a script that someone has started.
    lent.tick(node_c)
    eventually(lambda: not node_c.file(f"{ROOM}/started").exists, 40)
    assert "/odd " in node_c.check_output("systemctl cat sublet-lease.service")


def test_logs_and_the_tunnel_go_through_the_jump_host_and_check_the_host_key(lent):
    assert "Loading" in lent.invoke("trial.logs").stdout
    with start("invoke", "trial.tunnel", "--inventory", lent.inventory, "--port", 0) as tunnel:
        try:
            url = read_until(tunnel, "http://").split()[0]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/models") as reply:
                assert "Paris" in reply.read().decode()
        finally:
            tunnel.send_signal(signal.SIGINT)
    lent.know({})  # Ansible's connection is still open, so it is paramiko that meets this.
    try:
        assert "[unreachable]" in lent.invoke("trial.logs", expect=1).stderr
    finally:
        lent.know(lent.keys)


def test_on_the_nodes_the_secrets_are_in_two_private_files(lent):
    for node, names in zip(lent.nodes, (["api-key", "ray-token"], ["ray-token"]), strict=True):
        files = {f"/run/sublet/{name}" for name in names}
        assert safety.holders_on(node, [*SECRETS, lent.token], lent.since) == files
        assert {node.file(file).mode for file in files} == {0o600}


def test_teardown_follows_none_of_the_serving_users_links(lent, node_c):
    for node in lent.nodes:
        put(node, f"{ROOM}/roots/file", "root's")
        links = f"ln -s {ROOM}/roots $HOME/link && ln -s {ROOM}/roots /dev/shm/link && rm -r $TMPDIR"
        assert as_server(node, f"{links} && ln -s {ROOM}/roots $TMPDIR").succeeded
        node.check_output("chgrp -h sublet-loan /dev/shm/link")  # as if one of our units had made it
    lent.json("trial.teardown")
    assert [node.file(f"{ROOM}/roots/file").content_string for node in lent.nodes] == ["root's"] * 2
    assert node_c.file(f"{ROOM}/started").content_string == ODD
    lent.assert_as_found()


def test_weights_are_archived_through_a_port_that_the_docs_list(lent, node_a, node_c):
    assert lent.json("checkpoint.archive", "--name", "org/tiny")["archived"]["node"] == "node-c"
    node_c.check_output("cd %s/*/ && sha256sum -c ../*.sha256", f"{ROOM}/archive/{ODD}")
    assert "10.78.0.11:26389" in [address for _, address, *_ in safety.seen(node_a, "port")]
    assert [safety.undocumented_ports(node, node is node_a) for node in lent.nodes] == [[], []]


def test_no_secret_was_shown_or_is_left(lent):
    secrets = [*SECRETS, lent.token]
    invoke("trial.report")
    assert [safety.holders_on(node, secrets, lent.since) for node in lent.nodes] == [set(), set()]
    assert safety.holders_in(lent.variables["SUBLET_RUNS"], secrets) == []
    passed = [*lent.passing, *map(str.encode, lent.said)]
    assert any(b"playbook_on_task_start" in each or b"TASK [" in each for each in passed)
    assert [each[:300] for each in passed if any(secret.encode() in each for secret in secrets)] == []
