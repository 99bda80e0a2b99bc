"""What other distributions, and an owner's untidy environment, do to a loan."""

import os
import tempfile
from pathlib import Path

import pytest
import yaml
from cli import ids, lab_trial, run, start
from lab_nodes import host
from rig import eventually, put

pytestmark = [pytest.mark.lab, pytest.mark.full]

ROOM = "/data/systems-test"
EXCEPTION = "/etc/needrestart/conf.d/zz-sublet.conf"
# Before the stand-in on the path. In our unit, it dies with more of Ray's own logs than trial.logs shows.
DYING = """
import os, sys, threading, time
exec(open("/opt/stand-in/ray.py").read())
def die():
    os.makedirs(logs := os.environ["RAY_TMPDIR"] + "/ray/session_latest/logs")
    open(logs + "/raylet.out", "w").write("noise\\n" * 300)
    print("RuntimeError: Version mismatch", flush=True)
    os._exit(1)
if "start" in sys.argv:
    call = lambda *_, **__: (time.sleep(3), die())
    if "{when}" == "at once":
        die()
"""


@pytest.fixture
def room():
    used = []
    yield lambda node: used.append(node) or node.check_output(f"mkdir -p {ROOM}")
    for node in used:
        node.run(f"systemctl stop sublet-transfer; rm -rf {ROOM} /run/sublet-transfer")


def change(lent, name, **variables):
    file = lent.inventory / f"host_vars/{name}.yml"
    file.write_text(yaml.safe_dump((yaml.safe_load(file.read_text()) if file.exists() else {}) | variables))


@pytest.mark.parametrize(("name", "when"), [("node-a", "at once"), ("node-c", "after it listens")])
@pytest.mark.on("node-a", "node-c")
def test_a_ray_that_dies_is_quoted_and_nobody_waits_for_it(room, rig, name, when):
    room(node := host(name))
    put(node, f"{ROOM}/ray.py", DYING.format(when=when))
    lent = rig(["node-a", "node-c"], ray_cluster_timeout=3600)
    change(lent, name, sublet_env={"PYTHONPATH": f"{ROOM}:/opt/stand-in"})
    lent.play("lease")
    outcome = lent.json("trial.ray", "--trial", lent.trial, expect=1, timeout=600)
    assert ids(outcome) == [(name, "ray-cluster")]
    assert "died as it started: RuntimeError: Version mismatch" in outcome["findings"][0]["message"]
    assert "Version mismatch" in lent.invoke("trial.logs", "--node", name, "--lines", "5").stdout


@pytest.mark.on("node-a")
def test_needrestart_is_told_to_leave_our_units_alone_while_the_loan_lasts(rig, node_a):
    node_a.check_output(f"mkdir /etc/needrestart {os.path.dirname(EXCEPTION)}")
    try:
        lent = rig(["node-a"])
        lent.play("lease", "ray")
        assert node_a.file(EXCEPTION).contains("sublet-")
        lent.invoke("trial.teardown")
        assert not node_a.file(EXCEPTION).exists
        lent.assert_as_found()
    finally:
        node_a.run("rm -rf /etc/needrestart")


@pytest.mark.on("node-a")
def test_a_transfer_goes_on_after_its_unit_is_restarted(room, rig, node_a):
    room(node_a)
    put(node_a, f"{ROOM}/shards.py", (Path(__file__).parents[2] / "unit/shards.py").read_text())
    make = "import shards; [open(name, 'wb').write(data) for name, data in shards.sharded(16 << 20).items()]"
    node_a.check_output(f"mkdir -m 700 {ROOM}/source && cd {ROOM}/source && PYTHONPATH={ROOM} python3 -Bc %s", make)
    lent = rig(["node-a"], sublet_rate_limit="8MB")
    change(lent, "node-a", sublet_store=f"{ROOM}/store")
    trial = lab_trial(lent.folder, model={"source": f"node-a:{ROOM}/source"}, serve={"pipeline-parallel-size": 2})
    staging = start("invoke", "trial.stage", "--inventory", lent.inventory, "--trial", trial)
    eventually(lambda: node_a.run(f"find {ROOM}/store/checkpoints/*.incoming -type f -size +1M").stdout)
    node_a.check_output("systemctl restart sublet-transfer")
    said, _ = staging.communicate(timeout=300)
    assert staging.returncode == 0, said
    node_a.check_output(f"cd {ROOM}/store/checkpoints/*/ && sha256sum -c ../*.sha256")


@pytest.mark.on("node-b")
def test_sudo_rs_takes_a_password_and_a_wrong_or_missing_one_is_named(rig, node_b):
    assert "sudo-rs" in node_b.check_output("sudo --version 2>&1")
    move_in = """useradd --create-home --shell /bin/sh guest && echo guest:hunter2 | chpasswd
        echo 'guest ALL=(ALL) ALL' > /etc/sudoers.d/guest && chmod 440 /etc/sudoers.d/guest
        install -D -m 644 /home/ops/.ssh/authorized_keys /home/guest/.ssh/authorized_keys"""
    move_out = "systemctl stop user-$(id -u guest).slice; userdel --force --remove guest; rm /etc/sudoers.d/guest"
    try:
        node_b.check_output("sh -ec %s", move_in)
        with tempfile.TemporaryDirectory() as short:  # so that no session of the usual user is shared
            lent = rig(["node-b"], ansible_user="guest", ansible_control_path_dir=short)
            for variables in ({}, {"ANSIBLE_BECOME_PASS": "wrong"}):
                [finding] = lent.json("trial.status", expect=1, **variables)["findings"]
                assert (finding["id"], "sudo password" in finding["message"]) == ("task-failed", True), finding
            assert lent.json("trial.status", ANSIBLE_BECOME_PASS="hunter2")["state"] == "idle"
    finally:
        node_b.run("sh -c %s", move_out)


@pytest.mark.on("node-a")
def test_a_copied_environment_is_not_adopted(room, rig, node_a):
    room(node_a)
    node_a.check_output(f"mkdir {ROOM}/copy && cp -a /opt/vllm/bin {ROOM}/copy && ln -s /opt/vllm/lib {ROOM}/copy")
    lent = rig(["node-a"])
    change(lent, "node-a", sublet_environment=f"{ROOM}/copy")
    said = " ".join(run(*lent.playbooks("runtime"), "--check").stdout.split())
    assert f"{ROOM}/copy/bin/ray is run by /opt/vllm/bin/python" in said
