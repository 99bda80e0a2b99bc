"""lab-image: real vLLM from the lab's registry, on Podman and on Docker."""

import json

import own_diff
import pytest
import safety
from cli import ids, invoke, lab_trial
from lab_nodes import NODES, RESIDENTS, running_residents
from rig import eventually

pytestmark = [pytest.mark.lab, pytest.mark.full]
KEY = "k3y-that-no-engine-may-show"
ENGINES = {"node-a": "podman", "node-b": "docker"}


def listed(node, what):
    return sorted(node.check_output(f"{ENGINES[node.name]} {what}").split())


def containers(node):
    return listed(node, "ps --all --format '{{.Names}}' --filter name=sublet")


def images(node):
    return listed(node, "images --all --no-trunc --quiet")


def test_it_serves_is_stopped_without_its_engine_and_is_purged(rig, tmp_path, node_a, node_b, node_c):
    invoke("lab.build", "--what", "image")
    nodes = (node_a, node_b)
    found = list(map(images, nodes))
    lent = rig(NODES[:2], real=True, sample="lab-image")
    (tmp_path / "key").write_text(KEY)
    own = {"api_key_file": "key", "patches": ["offload-hybrid-kv", own_diff.write(tmp_path, "mine")]}
    lent.trial = lab_trial(tmp_path, "image", "lab-image", **own)

    said = lent.invoke("trial.prepare", "--trial", lent.trial).stderr
    assert (said.count("from the controller"), said.count("from node-a")) == (1, 1)
    assert [running_residents(node) for node in nodes] == [RESIDENTS[node.name] for node in nodes]
    assert lent.bringup()["answer"].startswith(" Paris.")
    with safety.looking_on([node_a]):
        assert safety.holders_on(node_a, [KEY], "-1h") == {"/run/sublet/api-key"}
    assert "+mine" in own_diff.seen_on(node_a)
    assert list(map(containers, nodes)) == [["sublet-server", "sublet-server-2"], ["sublet-server"]]
    for node, gpus in zip(nodes, (["0", "1"], ["0"]), strict=True):
        shown = node.check_output(f"{ENGINES[node.name]} inspect sublet-server")
        writable = {each["Destination"] for each in json.loads(shown)[0]["Mounts"] if each["RW"]}
        assert KEY not in shown
        assert {each.rpartition("/cache/")[1] or each for each in writable} == {"/var/lib/sublet/work", "/cache/"}
        workers = [
            row.split(", ") for row in node.check_output("nvidia-smi --query-compute-apps=gpu_uuid,pid").splitlines()
        ]
        assert sorted(uuid[-1] for uuid, _ in workers) == gpus
        for _, pid in workers:
            assert node.check_output(f"ps -o uid= -p {pid}").strip() != "0"
            assert "0" * 16 in node.check_output(f"grep CapBnd /proc/{pid}/status")
    knock = "timeout 3 bash -c '< /dev/tcp/10.78.0.12/26400'"
    assert (node_a.run(knock).succeeded, node_c.run(knock).succeeded) == (True, False)
    assert lent.bringup()["changed"] is False
    audited = [each for node in lent.json("trial.audit")["nodes"].values() for each in node["differences"]]
    assert [each for each in audited if each["category"] != "kept"] == []

    # A frozen daemon can stop nothing, and its client does not end either.
    node_b.check_output("systemctl kill --kill-whom=main --signal=STOP docker")
    try:
        node_b.check_output("systemctl stop sublet-server")
        eventually(lambda: node_b.run("pgrep -f '[V]LLM|bin/vll[m]'").stdout == "", 5)
    finally:
        node_b.check_output("systemctl kill --kill-whom=main --signal=CONT docker")
    lent.expire()
    assert list(map(containers, nodes)) == [[], []]
    lent.assert_as_found()

    node_b.check_output("docker tag $(docker images --quiet localhost/sublet-runtime) owners/copy")
    kept = images(node_b)
    try:
        node_b.check_output("mv /data/trials/environments /data/trials/aside")  # Other tests need these.
        lent.invoke("trial.audit", "--purge", expect=None)
        assert (images(node_a), set(images(node_b))) == (found[0], set(kept))
    finally:
        node_b.check_output("docker rmi owners/copy")
        node_b.check_output("mv /data/trials/aside /data/trials/environments")
    assert images(node_b) == found[1]


def test_an_image_that_the_registry_lacks_changes_nothing(rig, tmp_path):
    invoke("lab.build", "--what", "image")
    lent = rig(["node-b"], real=True, sample="lab-image")
    runtime = {"image": "localhost:25000/sublet-lab/vllm:misspelt"}
    lent.trial = lab_trial(tmp_path, "image", "lab-image", runtime=runtime, serve={"pipeline-parallel-size": 1})
    assert ids(lent.bringup(expect=2)) == [("node-b", "bad-trial")]
    lent.assert_as_found()
