"""Step 7 without Ray, with real torch. The lab has no CUDA, so the tensors go over Gloo and Triton is a stand-in."""

import json
import re
from contextlib import contextmanager

import yaml
from cli import ids, start
from lab_nodes import NODES, is_active
from pytest import fixture, mark
from rig import SWITCHES, eventually, kill_tree, put

from sublet import lab

pytestmark = [mark.lab, mark.full]

UNIT = "sublet-proof.service"
PORT = 26379 + 14
REHEARSED = "between every pair of"
# The kernel's program passes, once `hold` has gone. To torch there is no Triton.
TRITON = f"""
import os, sys, time
if sys.argv[0] != "kernel.py":
    raise ImportError
while os.path.exists("{SWITCHES}/hold"):
    time.sleep(0.2)
raise SystemExit
"""


@fixture
def without_ray(rig):
    def make(names, **variables):
        env = {"PYTHONPATH": f"{SWITCHES}/lib:/opt/lab/kernels", "OMP_NUM_THREADS": 1}
        settings = {"sublet_env": env, "sublet_waive": ["compiler-missing"], "fabric_rehearsal_device": "cpu"}
        lent = rig(names, real=True, sample="lab-no-ray", fabric_rehearsal_room=1, **settings, **variables)
        for node in lent.nodes:
            put(node, f"{SWITCHES}/lib/triton/__init__.py", TRITON)
        lent.play("runtime", "lease", "shm", "ray")
        return lent

    return make


def fabric(lent, **options):
    done = lent.invoke("trial.fabric", "--trial", lent.trial, "--json", **options)
    found = json.loads(done.stdout)
    assert not re.search(r"\bray\b", json.dumps(found.get("findings")), re.IGNORECASE)
    return found, done.stderr


def set_for_all(lent, **variables):
    file = lent.inventory / "group_vars/all.yml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | variables))


def compilers(node):
    return node.run("pgrep -f 'kernel[.]py$'").stdout.split()


@contextmanager
def compiling(lent, node):
    """Step 7, held while that node compiles."""
    lent.switch("hold", nodes=[node])
    with start("invoke", "trial.fabric", "--inventory", lent.inventory, "--trial", lent.trial) as step:
        try:
            eventually(lambda: step.poll() is not None or compilers(node))
            assert step.poll() is None, step.stdout.read()
            yield step
        finally:
            node.check_output(f"rm {SWITCHES}/hold")


def assert_nothing_is_left(lent):
    for node in lent.nodes:
        eventually(lambda node=node: not is_active(node, UNIT) and not compilers(node), 90)
        assert node.check_output(f"ss -Hltn sport = {PORT}") == ""
        files = "/var/lib/sublet/work/proof-* /run/sublet/proof* /data/*/cache/*/*/rehearsal-* /dev/shm/__KMP*"
        assert node.run(f"ls -d {files}").stdout == ""


@mark.on("node-a", "node-b")
def test_the_fabric_is_proved_and_the_gpus_are_rehearsed_once(without_ray):
    lent = without_ray(NODES[:2])
    found, said = fabric(lent)
    assert (found["measured"]["placement"], found["measured"]["collective"]) == (None, ["node-a", "node-b"])
    link = found["measured"]["links"]["node-b"]
    assert link["fabric_bytes"] >= link["object_bytes"] == 64 << 20
    assert f"{REHEARSED} 3 workers" in said
    assert_nothing_is_left(lent)

    set_for_all(lent, sublet_waive=["compiler-missing", "fabric-collective"])
    found, said = fabric(lent)
    assert not found["changed"] and REHEARSED not in said

    set_for_all(lent, sublet_infiniband=True)
    assert ids(fabric(lent, expect=1)[0]) == [("node-a", "fabric-mismatch"), ("node-b", "fabric-mismatch")]
    lent.play("ray")
    assert REHEARSED in fabric(lent)[1]
    lent.invoke("trial.teardown")
    lent.assert_as_found()


@mark.on("node-a", "node-b")
def test_a_blocked_port_a_killed_worker_and_a_pulled_cable_name_their_node(without_ray, node_b):
    """A failure that waited for the deadline would outlast the test."""
    lent = without_ray(NODES[:2], fabric_timeout=3600, fabric_rehearsal_timeout=3600)
    set_for_all(lent, sublet_waive=["compiler-missing", "fabric-collective", "fabric-slow"])

    with compiling(lent, node_b) as step:
        node_b.check_output(f"kill -KILL $(ps -o ppid= -p {compilers(node_b)[0]})")
        said = step.communicate(timeout=120)[0]
    assert re.search(r"node-b: Compiling .* killed by signal 9 \[rehearsal-failed\]", said), said
    assert "node-a: " not in said.partition("killed")[2]
    assert_nothing_is_left(lent)

    with compiling(lent, node_b) as step:
        lab.set_cables("node-b", management=True, fabric=False)
        said = step.communicate(timeout=120)[0]
    assert re.search(r"node-b: .* cannot reach its workers .* \[fabric-unreachable\]", said), said
    assert_nothing_is_left(lent)
    lab.set_cables("node-b", management=True, fabric=True)

    unanswered = f"ipproto tcp sport {PORT} blackhole"
    node_b.check_output(f"ip rule add {unanswered}")
    try:
        assert ids(fabric(lent, expect=1)[0]) == [("node-b", "fabric-unreachable")]
    finally:
        node_b.check_output(f"ip rule del {unanswered}")
    lent.invoke("trial.teardown")
    lent.assert_as_found()


@mark.on("node-a")
def test_one_machine_rehearses_on_loopback_and_needs_no_controller_to_clear_up(without_ray, node_a):
    lent = without_ray(["node-a"], fabric_rehearsal_timeout=3600)
    with compiling(lent, node_a) as step:
        pids = node_a.check_output(f"cat /sys/fs/cgroup$(systemctl show -P ControlGroup {UNIT})/cgroup.procs").split()
        assert set(node_a.check_output(f"ps -o user= -p {','.join(pids)}").split()) == {"vllm"}
        ours = [row for row in node_a.check_output("ss -Hltnp").splitlines() if any(f"pid={n}," in row for n in pids)]
        assert [row.split()[3] for row in ours] == [f"127.0.0.1:{PORT}"]
        kill_tree(step.pid)
    assert_nothing_is_left(lent)
    assert fabric(lent)[0]["measured"] == {}
    lent.invoke("trial.teardown")
    lent.assert_as_found()
