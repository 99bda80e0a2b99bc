"""A stale server is never kept, and a healthy one is never lost to a slip."""

import pytest
import yaml
from cli import ids, lab_trial
from rig import put

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.on("node-a")]


def server_of(node):
    """Its invocation, and its variables."""
    invocation, pid = (
        node.check_output(f"systemctl show --value -p {name} sublet-server") for name in ("InvocationID", "MainPID")
    )
    return invocation, node.check_output(f"cat /proc/{pid}/environ").split("\0")


@pytest.mark.parametrize("sample", ["lab", "lab-no-ray"])
def test_what_restarts_the_server_and_what_does_not(rig, node_a, tmp_path, sample):
    lent, key = rig(["node-a"], sample=sample), tmp_path / "key"

    def serve(expect=0, **flags):
        trial = lab_trial(tmp_path, "lab", sample, api_key_file=str(key), serve={"pipeline-parallel-size": 2, **flags})
        return lent.json("trial.serve", "--trial", trial, expect=expect)

    key.write_text("first\n")
    lab_trial(tmp_path, "lab", sample, api_key_file=str(key), serve={"pipeline-parallel-size": 2})
    lent.serve()
    first = server_of(node_a)
    assert node_a.file("/run/sublet/endpoint.json").mode == 0o600
    assert ids(serve(2, misspelt=True)) == [("node-a", "bad-flags")]
    assert ids(serve(1, port=22)) == [("node-a", "port-in-use")]
    assert serve()["changed"] is False
    assert server_of(node_a) == first

    key.write_text("second\n")
    serve()
    assert "VLLM_API_KEY=second" in server_of(node_a)[1]

    file = lent.inventory / "group_vars/all.yml"
    shared = yaml.safe_load(file.read_text())
    file.write_text(yaml.safe_dump(shared | {"sublet_env": shared["sublet_env"] | {"NCCL_DEBUG": "INFO"}}))
    assert ids(serve(1)) == [("node-a", "step-missing")]
    lent.bringup()
    assert "NCCL_DEBUG=INFO" in server_of(node_a)[1]
    lent.invoke("trial.teardown")
    lent.assert_as_found()


def test_restaged_weights_restart_it(rig, node_a, tmp_path):
    lent = rig(["node-a"])
    staged = node_a.check_output("dirname /data/sublet/checkpoints/SmolLM2*/config.json | head -n 1")
    node_a.check_output("cp -r %s /data/restaged", staged)
    try:
        serve = {"pipeline-parallel-size": 2}
        lent.trial = lab_trial(tmp_path, model={"source": "node-a:/data/restaged"}, serve=serve)
        lent.bringup()
        first, _ = server_of(node_a)
        put(node_a, "/data/restaged/generation_config.json", '{"temperature": 0.1}')
        assert lent.bringup()["changed"]
        assert server_of(node_a)[0] != first
        assert "0.1" in node_a.file("/run/sublet/model/generation_config.json").content_string
        lent.invoke("trial.teardown", "--weights", "delete", "--yes")
    finally:
        node_a.check_output("rm -rf /data/restaged")
    lent.assert_as_found()


def test_a_waived_stranger_on_the_gpu_does_not_fail_the_loan(rig, node_a):
    stranger = "sh -c 'echo 0 30000 > /run/lab-gpu/$$$$; exec sleep 600'"
    node_a.check_output(f"systemd-run --unit=stranger --collect {stranger}")
    try:
        lent = rig(["node-a"])
        assert ("node-a", "gpu-busy") in ids(lent.json("trial.preflight", "--trial", lent.trial, expect=1))
        lab_trial(lent.folder, serve={"pipeline-parallel-size": 2}, waive=["offload-missing", "gpu-busy"])
        assert lent.bringup()["state"] == "serving"
        lent.invoke("trial.teardown")
        lent.assert_as_found()
    finally:
        node_a.check_output("systemctl stop stranger")
