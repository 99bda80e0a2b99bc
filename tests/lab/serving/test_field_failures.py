"""Failures that others have reported from the field."""

import re
import threading
import time

from cli import read_until
from lab_nodes import NODES, as_server, host, is_active, ledger, running_residents
from pytest import mark
from rig import eventually, kill_tree, on_loan

pytestmark = [mark.lab, mark.full]

ACTORS = """
import os, subprocess, ray
ray.init(logging_level="ERROR")
@ray.remote(num_cpus=0)
class Actor:
    def limit(self):
        import resource
        return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
actors = [Actor.remote() for _ in range(12)]
limit = min(ray.get([actor.limit.remote() for actor in actors], timeout=240))
raylet = int(subprocess.check_output(["pgrep", "-x", "raylet"]))
print(limit, len(os.listdir(f"/proc/{raylet}/fd")), int(ray.cluster_resources()["CPU"]))
"""


def invocations(node):
    return node.check_output("systemctl show --property=InvocationID --value sublet-ray sublet-server").split()


@mark.on("node-a")
def test_a_low_descriptor_limit_on_the_head_does_not_reach_our_ray(rig, node_a):
    limits = "/run/systemd/system.conf.d"
    lent = rig(NODES[:1], real=True)
    node_a.check_output(f"mkdir {limits} && printf '[Manager]\\nDefaultLimitNOFILE=64\\n' > {limits}/low.conf")
    try:
        node_a.check_output("systemctl daemon-reload")
        assert node_a.check_output("systemd-run --quiet --pipe --collect sh -c 'ulimit -n'") == "64"
        lent.play("lease", "shm", "ray")
        said = as_server(node_a, f"python -c '{ACTORS}'").stdout
        limit, in_use, cpus = map(int, re.search(r"^(\d+) (\d+) (\d+)$", said, re.MULTILINE).groups())
        assert 64 < in_use < 4096 <= limit
        assert cpus == 1
        lent.invoke("trial.teardown")
    finally:
        node_a.check_output(f"rm -r {limits} && systemctl daemon-reload")
    lent.assert_as_found()


@mark.on("node-b")
def test_a_detached_worker_that_ignores_sigterm_is_ended_before_residents_return(rig, node_b):
    """Also when only the server is restarted, which is the one time that this restarts Ray."""
    lent = rig(["node-b"], model_server_exit_timeout=3)
    lent.switch("stubborn")
    lent.serve()
    ray, server = invocations(node_b)
    assert len(node_b.check_output("nvidia-smi --query-compute-apps=pid").split()) == 2

    lent.write_trial(**{"max-num-seqs": 2})
    lent.play("serve")
    assert not {ray, server} & set(invocations(node_b))
    assert running_residents(node_b) == []

    lent.invoke("trial.teardown")
    entries = {(each["kind"], each["name"]): each for each in lent.last_ledger(node_b)["entries"]}
    assert entries["check", "the GPUs are free"]["at"] <= entries["unit", "model-server.service"]["at"]
    lent.assert_as_found()


def test_with_the_controller_gone_the_lease_ends_a_serving_trial(rig):
    """No clock is moved, and no timer hurried. The lease is shorter than the bringup."""
    lent = rig()
    served = lent.bringup("--lease", "30s")
    assert 10 < served["deadline"] - time.time() <= 31
    eventually(lambda: not any(map(on_loan, lent.nodes)))
    assert lent.told() == {name: ["expired"] for name in NODES}
    for node in lent.nodes:
        events = {each["event"].split(";")[0]: each["at"] for each in lent.last_ledger(node)["events"]}
        assert events["given back by the node, at the end of the lease"] - events["the server answered"] >= 30
    lent.assert_as_found()


@mark.on("node-b")
def test_a_live_bringup_outlasts_its_fuse_and_a_dead_one_does_not(rig, node_b):
    lent = rig(["node-b"], sublet_fuse="60s")
    lent.switch("loading")
    with lent.start_bringup("--lease", "none") as bringup:
        read_until(bringup, "9/11 quiet")
        first = ledger(node_b)["loan"]["deadline"]
        assert first - time.time() <= 61
        eventually(lambda: time.time() > first + 16)
        assert is_active(node_b, "sublet-server")
        kill_tree(bringup.pid)
    eventually(lambda: not on_loan(node_b))
    assert lent.told() == {"node-b": ["operator-lost"]}
    lent.assert_as_found()


@mark.parametrize("real", [False, True])
def test_a_worker_dies_under_load(rig, node_a, node_b, real):
    lent = rig(real=real)
    lent.serve()
    body = '{"prompt": "Once", "max_tokens": 1000, "ignore_eos": true}'
    ask = f"curl -sfm 60 127.0.0.1:8000/v1/completions -H 'Content-Type: application/json' -d '{body}'"
    load = threading.Thread(target=host("node-a").run, args=(f"while {ask} > /dev/null; do sleep 0.1; done",))
    load.start()
    time.sleep(3)
    node_b.check_output("kill -KILL $(nvidia-smi --query-compute-apps=pid)")
    load.join()

    assert lent.json("trial.status", expect=1)["state"] == "failed"
    if not real:
        ray = invocations(node_a)[0]
        assert lent.bringup()["state"] == "serving"
        assert (invocations(node_a)[0], running_residents(node_a)) == (ray, [])
    given_back = lent.json("trial.teardown")
    with open(f"{given_back['run_directory']}/node-a/serve.log") as log:
        assert re.search("EngineDeadError|ActorDiedError|RayChannelError", log.read())
    lent.assert_as_found()
