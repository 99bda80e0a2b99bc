"""vLLM's launchers, with its stand-in. tests/lab/trial runs the real one."""

import pytest
import yaml
from cli import ids
from lab_nodes import NODES, RESIDENTS, host, running_residents

pytestmark = [pytest.mark.lab, pytest.mark.full]
KNOCK = "timeout 3 bash -c '< /dev/tcp/{}/{}'"


def warned(result):
    return sorted(each["node"] for each in result["warnings"] if each["id"] == "unguarded-ports")


def test_only_the_trials_nodes_reach_a_launcher_or_else_preflight_says_so(rig, node_a, node_b, node_c):
    """The lab gives eBPF to node-b alone."""
    lent = rig(sample="lab-no-ray")
    assert warned(lent.bringup()) == ["node-a"]
    assert node_a.run(KNOCK.format("10.78.0.12", 26400)).succeeded
    assert node_c.run(KNOCK.format("10.78.0.12", 26400)).failed
    assert node_c.run(KNOCK.format("10.78.0.11", 26400)).succeeded
    assert lent.bringup()["changed"] is False
    lent.invoke("trial.teardown")
    lent.assert_as_found()


@pytest.mark.on("node-b")
def test_one_machine_needs_no_fabric_and_opens_no_port(rig, node_b):
    lent = rig(["node-b"], sample="lab-no-ray")
    for file in ("host_vars/node-b.yml", "group_vars/all.yml"):
        variables = yaml.safe_load((lent.inventory / file).read_text())
        del variables["sublet_fabric_interface"]
        (lent.inventory / file).write_text(yaml.safe_dump(variables))
    outward = "ss -Hltn | awk '{print $4}' | grep -v '^127[.]' | sort"
    before = set(node_b.check_output(outward).split())
    served = lent.bringup()
    assert (served["answer"], warned(served)) == (" Paris.", [])
    assert set(node_b.check_output(outward).split()) <= before
    assert node_b.check_output("systemctl show --value -p IPAddressAllow sublet-server").split() in (
        ["127.0.0.0/8", "::1/128"],
        ["::1/128", "127.0.0.0/8"],
    )
    lent.invoke("trial.teardown")
    lent.assert_as_found()


@pytest.mark.on("node-a", "node-b")
def test_a_node_that_the_trial_does_not_need_keeps_its_residents(rig, node_b):
    lent = rig(NODES[:2], sample="lab-no-ray")
    lent.trial = lent.write_trial(**{"pipeline-parallel-size": 2})
    lent.bringup()
    assert (running_residents(host("node-a")), running_residents(node_b)) == ([], RESIDENTS["node-b"])
    assert "--nnodes" not in host("node-a").file("/run/sublet/serve.sh").content_string
    lent.invoke("trial.teardown")
    lent.assert_as_found()


@pytest.mark.on("node-a", "node-b")
def test_a_launcher_that_dies_as_it_starts_is_quoted_though_the_head_waits_on(rig, node_b):
    lent = rig(NODES[:2], sample="lab-no-ray")
    lent.switch("dies", "torch.OutOfMemoryError: CUDA out of memory.", [node_b])
    assert ids(lent.bringup(expect=1)) == [("node-b", "gpu-short"), ("node-b", "server-failed")]
    assert "CUDA out of memory" in lent.invoke("trial.logs", "--node", "node-b").stdout
    lent.assert_as_found()
