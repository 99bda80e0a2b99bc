"""The server makes its imports while the residents run, and a bringup with nothing to do still notices what changed."""

import pytest
from lab_nodes import RESIDENTS, is_active, running_residents
from rig import eventually, kill_tree

pytestmark = [pytest.mark.lab, pytest.mark.on("node-b")]
NOTHING = "There is nothing to do"


def invocation(node):
    return node.check_output("systemctl show --value -p InvocationID sublet-server")


def test_the_server_waits_for_the_residents_and_a_rerun_mends_only_what_was_touched(rig, node_b):
    """The resident has the server's port, and the GPU."""
    lent = rig(["node-b"])
    lent.bringup()
    started, stopped = (
        int(node_b.check_output(f"systemctl show --value -p {what}TimestampMonotonic {unit}"))
        for what, unit in (("ActiveEnter", "sublet-server"), ("ActiveExit", "model-server"))
    )
    assert 0 < started < stopped
    first = invocation(node_b)

    def rerun():
        return lent.invoke("trial.bringup", "--yes", "--trial", lent.trial).stderr

    lent.tick(node_b)
    assert NOTHING in rerun()
    node_b.check_output("mount -o remount,size=64M /dev/shm")
    assert " 5/11 shm       changed" in rerun()
    assert invocation(node_b) == first
    lent.invoke("trial.teardown")
    lent.assert_as_found()


@pytest.mark.full
def test_a_held_server_whose_bringup_died_takes_nothing_and_the_next_bringup_replaces_it(rig, node_b):
    lent = rig(["node-b"])
    with lent.start_bringup() as bringup:
        node_b.check_output("timeout 300 sh -c 'until systemctl -q is-active sublet-server; do sleep 0.05; done'")
        kill_tree(bringup.pid)
    eventually(lambda: "waiting for the GPUs" in lent.invoke("trial.logs").stdout)
    assert running_residents(node_b) == RESIDENTS["node-b"]
    assert len(node_b.check_output("nvidia-smi --query-compute-apps=pid").split()) == 1
    held = invocation(node_b)
    assert lent.bringup()["state"] == "serving"
    assert invocation(node_b) != held

    node_b.check_output("systemctl stop sublet-server")
    assert lent.bringup()["changed"] is True
    assert is_active(node_b, "sublet-server")
    lent.invoke("trial.teardown")
    lent.assert_as_found()


@pytest.mark.full
def test_a_held_server_goes_with_a_bringup_that_finds_the_gpu_busy(rig, node_b):
    lent = rig(["node-b"], residents_gpu_timeout=2)
    with lent.start_bringup() as bringup:
        node_b.check_output("timeout 300 sh -c 'until systemctl -q is-active sublet-ray; do sleep 0.05; done'")
        node_b.check_output("systemd-run --unit=stranger sh -c 'echo 0 30000 > /run/lab-gpu/$$$$; exec sleep 600'")
        try:
            said = bringup.communicate(timeout=300)[0]
        finally:
            node_b.run("systemctl stop stranger")
    assert (bringup.returncode, "[gpu-busy]" in said, "[undo-failed]" in said) == (1, True, False)
    lent.assert_as_found()
