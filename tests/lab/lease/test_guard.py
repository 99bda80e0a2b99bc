"""The lease under a real systemd, when its timer, its Python, its clock or its inventory changes."""

import released
import yaml
from cli import ids, run
from lab_nodes import RESIDENTS, is_active, ledger, running_residents
from pytest import mark
from rig import AS_RELEASED, eventually, on_loan

from sublet_node.ledger.ledger import FORMAT

pytestmark = [mark.lab, mark.full, mark.on("node-a", "node-c")]
TIMER = "sublet-lease.timer"
PYTHON = "/usr/local/bin/python3.0"


def test_a_dead_timer_is_a_failure_and_the_next_command_arms_it(rig, node_a):
    lent = rig(["node-a"])
    lent.play("lease")
    node_a.check_output(f"systemctl stop {TIMER}")
    for task in ("trial.status", "trial.audit"):
        assert ids(lent.json(task, expect=1)) == [("node-a", "lease-unguarded")]
    lent.play("quiet")
    assert is_active(node_a, TIMER)

    node_a.check_output(f"systemctl stop {TIMER} && ln -sf /dev/null /etc/systemd/system/{TIMER}")
    node_a.check_output("systemctl daemon-reload && rm /var/lib/sublet/sublet-node")
    lent.json("trial.extend", "--lease", "1h")
    assert lent.json("trial.status")["findings"] == []

    node_a.check_output("echo 'exit 1' > /var/lib/sublet/sublet-node")
    for _ in range(2):  # The first may only join a sound tick that is under way.
        lent.tick(node_a)
    assert node_a.check_output("systemctl is-failed sublet-lease.service") == "failed"
    lent.invoke("trial.teardown")
    lent.assert_as_found()


def test_the_releases_loan_is_carried_on_and_outlives_its_python_and_a_clock_set_back(rig, node_a):
    try:
        lent = rig(["node-a"], ansible_python_interpreter=PYTHON, **AS_RELEASED)
        node_a.check_output(f"ln -s /usr/bin/python3 {PYTHON}")
        released.run(*lent.playbooks("lease"))
        lent.play("quiet")
        assert ledger(node_a)["format"] == FORMAT
        lent.json("trial.extend", "--lease", "20s")
    finally:
        node_a.run(f"rm {PYTHON}")
    lent.switch("skew", -7200)
    eventually(lambda: not on_loan(node_a), 90)
    assert (running_residents(node_a), lent.told()) == (RESIDENTS["node-a"], {"node-a": ["expired"]})
    lent.assert_as_found()


def test_a_member_that_leaves_the_inventory_is_missed_until_it_is_seen_back(rig, node_c):
    lent = rig(["node-a", "node-c"])
    lent.play("lease")
    hosts = lent.inventory / "hosts.yml"
    both, alone = hosts.read_text(), yaml.safe_dump({"head": {"hosts": {"node-a": None}}})
    missed = [("node-c", "member-missing")]
    assert "member-missing" in run(*lent.playbooks("restore_services"), "--limit", "node-a", expect=2).stdout

    hosts.write_text(alone)
    assert ids(lent.json("trial.extend", "--lease", "1m", expect=1)) == missed
    torn = lent.json("trial.teardown", expect=1)
    assert (ids(torn), torn["nodes"]["node-a"]["released"], on_loan(node_c)) == (missed, True, True)
    status = lent.json("trial.status", expect=1)
    assert (ids(status), status["state"]) == (missed, "partial")

    hosts.write_text(both)
    lent.invoke("trial.teardown")
    hosts.write_text(alone)
    assert lent.json("trial.status")["state"] == "idle"
    lent.assert_as_found()
