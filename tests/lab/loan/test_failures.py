"""Bringups that go wrong, and loans that end without the operator."""

import json
import shutil
import signal

import pytest
import yaml
from as_found import fleet_state
from cli import ids, invoke, invoke_json, lab_trial, read_until, run, start
from lab_nodes import RESIDENTS, is_active, running_residents, shm_mib
from rig import eventually, on_loan

from sublet import lab

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("given_back")]


def borrow_and_quiet():
    run("ansible-playbook", "playbooks/lease.yml", "playbooks/shm.yml", "playbooks/quiet.yml")


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(["node-b"], marks=pytest.mark.on("node-b"), id="one stage"),
        pytest.param(lab.NODES, marks=pytest.mark.full, id="three stages"),
    ],
)
def test_without_the_patch_the_real_assertion_stops_the_server_and_the_loan_is_given_back(rig, names):
    lent = rig(names, real=True)
    serve = {"pipeline-parallel-size": lent.stages}
    lent.trial = lab_trial(lent.folder, serve=serve, patches=[], waive=["offload-assertion", "offload-missing"])
    [finding] = lent.bringup(expect=1)["findings"]
    assert (finding["node"], finding["id"]) == (names[0], "offload-assertion")
    assert "AssertionError: Cannot re-initialize the input batch" in finding["message"]
    assert fleet_state(names) == lent.before


def test_an_interrupted_bringup_gives_back_its_loan():
    before = fleet_state()
    with start("invoke", "trial.bringup") as bringup:
        read_until(bringup, "5/11 shm")
        bringup.send_signal(signal.SIGINT)
        read_until(bringup, "Giving the nodes back")
        bringup.send_signal(signal.SIGINT)
        read_until(bringup, "node-c: given back")
        bringup.communicate()
    assert bringup.returncode == 1
    assert fleet_state() == before


def test_preflight_reports_every_finding_on_every_node_at_once(tmp_path):
    overrides = {
        "node-b": {"sublet_fabric_interface": "fab0", "sublet_residents": [{"name": "absent"}]},
        "node-c": {"sublet_gpus": [0], "sublet_user": "ops", "sublet_waive": ["ram-short"]},
    }
    inventory = shutil.copytree(lab.inventory(), tmp_path / "inventory")
    shared = inventory / "group_vars/all.yml"
    shared.write_text(json.dumps(yaml.safe_load(shared.read_text()) | {"lab_state": str(lab.state())}))
    for name, values in overrides.items():
        (inventory / f"host_vars/{name}.yml").write_text(json.dumps(values))
    trial = lab_trial(tmp_path, serve={"port": 8101}, object_store="100TB")
    found = invoke_json("trial.preflight", "--inventory", inventory, "--trial", trial, expect=1)
    assert ids(found) == [
        ("node-a", "port-in-use"),
        ("node-a", "ram-short"),
        ("node-b", "fabric-interface"),
        ("node-b", "ram-short"),
        ("node-b", "resident-unknown"),
        ("node-c", "gpu-missing"),
        ("node-c", "serving-user"),
    ]


def test_check_mode_changes_nothing_and_a_step_out_of_order_is_refused():
    before = fleet_state()
    assert "would change" in invoke("trial.lease", "--check").stderr
    assert "would run; not verified" in invoke("trial.quiet", "--check").stderr
    assert {id for _, id in ids(invoke_json("trial.quiet", expect=1))} == {"step-missing"}
    assert fleet_state() == before


def test_each_node_gives_itself_back_at_the_deadline_after_a_reboot_or_for_its_owner(node_a, node_b, node_c):
    before = fleet_state()
    borrow_and_quiet()
    assert running_residents(node_a) == running_residents(node_b) == []

    node_b.check_output("/var/lib/sublet/sublet-node give-back")
    assert running_residents(node_b) == RESIDENTS["node-b"]

    invoke("lab.reboot", "--node", "node-c")
    eventually(lambda: not on_loan(node_c))
    assert on_loan(node_a)
    assert shm_mib(node_a) > 64

    moved = invoke("trial.extend", "--lease", "1s", expect=1)
    assert "node-a: held until" in moved.stdout
    assert "NOT moved on node-b, node-c" in moved.stderr
    eventually(lambda: not on_loan(node_a) and not is_active(node_a, "sublet-lease.service"))

    status = invoke_json("trial.status")
    assert status["state"] == "idle"
    assert {name: node["last_loan"]["ending"] for name, node in status["nodes"].items()} == {
        "node-a": "given back by the node, at the end of the lease",
        "node-b": "given back by the node's owner",
        "node-c": "given back by the node, after a reboot",
    }
    assert fleet_state() == before


def test_teardown_names_a_residue_and_a_resident_that_stays_down_and_the_node_retries(node_a, node_b):
    borrow_and_quiet()
    broken = "/run/systemd/system/tts-1.service.d"
    dies = "[Service]\\nExecStart=\\nExecStart=/bin/false\\nRestart=no\\n"
    node_a.check_output(f"mkdir -p {broken} && printf '{dies}' > {broken}/broken.conf && systemctl daemon-reload")
    node_b.check_output("head -c 100M /dev/zero > /dev/shm/owners")
    try:
        failed = invoke_json("trial.teardown", expect=1)
        assert set(ids(failed)) == {("node-a", "resident-unhealthy"), ("node-b", "residue")}
        assert set(running_residents(node_a)) - {"tts-1"} == set(RESIDENTS["node-a"]) - {"tts-1"}
        assert [failed["nodes"][name]["released"] for name in lab.NODES] == [False, True, True]
        assert node_b.file("/dev/shm/owners").size == 100 << 20
    finally:
        node_a.check_output(f"rm -r {broken} && systemctl daemon-reload")
        node_b.check_output("rm /dev/shm/owners && mount -o remount,size=64M /dev/shm")
    eventually(lambda: not on_loan(node_a))
    assert running_residents(node_a) == RESIDENTS["node-a"]
