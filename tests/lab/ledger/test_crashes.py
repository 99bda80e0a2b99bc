"""The crash matrix. After each harm, and a teardown or the end of the lease, every node is as it was found."""

import time

from cli import ids, invoke, read_until, start
from lab_nodes import NODES, RESIDENTS, host, ledger, running_residents
from pytest import mark, param
from rig import LOAN_STEPS, ZOO, eventually, kill_tree, on_loan

from sublet.loan.steps import STEPS

pytestmark = [mark.lab, mark.crash]
RECOVERIES = ("teardown", "expiry")
# How often node-a's ledger is written or renamed from the lease to the known answer.
WRITES = 16
# In the other steps, no node waits for another.
ACROSS_NODES = ("lease", "ray", "serve")
# These are cut short at their first ledger entry, so that the moment does not depend on the machine's speed.
RECORDING = {step: f'"step": *"{step}"' for step in ("lease", "shm", "ray", "quiet")}
# The server's first entries are made as it is started and held, before the residents stop.
RECORDING |= {"held": "sublet-server.service", "serve": "the endpoint is dead"}
LEDGER = "/var/lib/sublet/ledger/open/ledger.json"
TEARDOWN_TASKS = ("restore | Stop what", "release | Copy logs", "release | Undo the rest", "audit | Compare")


def cases(values, on=lambda *_: NODES):
    """`on` gives the nodes of a case, where the cases of one test differ in that."""
    return [param(*each, marks=() if on(*each) == NODES else mark.on(*on(*each))) for each in values]


def nodes_for(step, *_):
    return NODES[:2] if step in ACROSS_NODES else ["node-b"]


def in_turn(values):
    return [(*value, RECOVERIES[number % 2]) for number, value in enumerate(values)]


@mark.parametrize(
    ("step", "recovery"),
    cases([*in_turn([(step,) for step in STEPS]), ("quiet", "expiry"), ("held", "expiry")], on=nodes_for),
)
def test_the_controller_dies_in_bringup(rig, step, recovery):
    lent = rig(nodes_for(step))
    with lent.start_bringup() as bringup:
        if step in RECORDING:
            recorded = f"""until grep -qs '{RECORDING[step]}' {LEDGER}; do sleep 0.05; done"""
            lent.nodes[0].check_output("timeout 300 sh -c %s", recorded)
        elif number := list(STEPS).index(step):
            read_until(bringup, f"{number}/11")
            time.sleep(0.2)
        else:
            eventually(lambda: lent.nodes[0].file("/var/lib/sublet/ledger/claim.json").exists)
        assert bringup.poll() is None
        kill_tree(bringup.pid)
    lent.recover(recovery)
    lent.assert_as_found()


@mark.parametrize(("task", "recovery"), cases(in_turn([(task,) for task in TEARDOWN_TASKS])))
@mark.on("node-b")
def test_the_controller_dies_in_teardown(rig, task, recovery):
    lent = rig(["node-b"])
    lent.serve()
    with start(*lent.playbooks("teardown")) as teardown:
        read_until(teardown, task)
        time.sleep(0.4)
        kill_tree(teardown.pid)
    lent.recover(recovery)
    lent.assert_as_found()


@mark.on("node-a")
def test_no_write_of_bringup_is_left_out_below(rig):
    lent = rig(NODES[:1])
    lent.switch("kill", "never")
    lent.serve()
    assert len(lent.lines(lent.nodes[0], "writes")) == WRITES


@mark.parametrize(
    ("write", "when", "recovery"),
    cases(
        [
            (n, when, RECOVERIES[(n + i) % 2])
            for n in range(1, WRITES + 1)
            for i, when in enumerate(("before", "after"))
        ],
    ),
)
@mark.on("node-a")
def test_node_code_dies_at_a_write_of_bringup(rig, write, when, recovery):
    lent = rig(NODES[:1])
    lent.switch("kill", f"{when} {write}")
    lent.play(*LOAN_STEPS, expect=2)
    assert len(lent.lines(lent.nodes[0], "kills")) == 1
    lent.recover(recovery)
    lent.assert_as_found()


@mark.parametrize("recovery", cases([(each,) for each in RECOVERIES]))
def test_node_code_dies_at_every_write_of_giving_back(with_zoo, rig, recovery):
    """Each attempt gets one crash further than the last."""
    lent = rig(NODES[:2], residents={"node-b": ZOO})
    lent.serve()
    lent.switch("kill", "each")
    if recovery == "expiry":
        lent.expire()
    else:
        eventually(lambda: lent.play("teardown", expect=None).returncode == 0, 600)
    lent.assert_as_found()
    for node in lent.nodes:
        kills = set(lent.lines(node, "kills"))
        assert len(kills) >= 13
        assert {"before rename to closing", "after rename to closing"} <= kills


@mark.parametrize(("name", "recovery"), cases([("node-a", "teardown"), ("node-b", "alone")]))
def test_a_node_reboots(with_zoo, rig, name, recovery):
    lent = rig(residents={"node-b": ZOO}, sublet_grace="5s")
    lent.serve()
    invoke("lab.reboot", "--node", name)
    if recovery == "teardown":
        lent.invoke("trial.teardown")
    else:
        lent.wait_until_given_back()
        told = lent.told()
        assert (told["node-b"], told["node-c"]) == (["rebooted"], ["peer-lost"])
        assert told["node-a"] in (["peer-lost"], ["server-lost"])
        assert "given back by the node, after a reboot" in lent.invoke("trial.status").stdout
    lent.assert_as_found()


def test_a_node_is_cut_off_and_teardown_finishes_on_a_rerun(rig):
    lent = rig()
    lent.serve()
    invoke("lab.unplug", "--node", "node-b")
    partial = lent.json("trial.teardown", expect=1)
    assert ids(partial) == [("node-b", "unreachable")]
    assert [(each["reached"], each["released"]) for each in partial["nodes"].values()] == [
        (True, True),
        (False, False),
        (True, True),
    ]
    assert "model-server" in partial["nodes"]["node-b"]["outstanding"]
    assert running_residents(host("node-a")) == RESIDENTS["node-a"]
    invoke("lab.plug", "--node", "node-b")
    assert lent.json("trial.teardown")["nodes"]["node-b"]["released"]
    lent.assert_as_found()


def test_a_node_is_cut_off_briefly_and_then_for_good(rig):
    lent = rig(sublet_grace="40s")
    lent.serve()
    a, b, _ = lent.nodes
    invoke("lab.unplug", "--node", "node-b", "--fabric-only")
    eventually(lambda: lent.tick(b) or "trouble" in ledger(b)["loan"])
    invoke("lab.plug", "--node", "node-b")
    for node in lent.nodes:
        eventually(lambda node=node: lent.tick(node) or "trouble" not in ledger(node)["loan"])
    assert lent.json("trial.status")["state"] == "serving"

    invoke("lab.unplug", "--node", "node-b", "--fabric-only")
    eventually(lambda: not any(map(on_loan, lent.nodes)))
    assert lent.told() == {name: ["peer-lost"] for name in NODES}
    assert "Ray on node-b was lost" in lent.last_ledger(a)["loan"]["ending"]
    lent.assert_as_found()


@mark.parametrize("recovery", cases([(each,) for each in RECOVERIES]))
@mark.on("node-a")
def test_every_disk_is_full(rig, recovery):
    lent = rig(NODES[:1])
    lent.serve()
    [node] = lent.nodes
    fillers = "/var/filler /tmp/filler"
    try:
        node.run(f"mount -o remount,size=1M /tmp; for file in {fillers}; do cat /dev/zero > $file; done")
        assert node.run("echo x > /var/lib/sublet/more; status=$?; rm -f /var/lib/sublet/more; exit $status").failed
        lent.recover(recovery)
        assert not on_loan(node)
    finally:
        node.check_output(f"rm -f {fillers} && mount -o remount,size=2G /tmp")
    lent.assert_as_found()


def damage(node, command, timer_on=True):
    """Between ticks, each of which mends one copy of the ledger from the other, or else gives the node back."""
    # Stopping the timer leaves a tick that is under way, and starting the service waits for it.
    node.check_output("systemctl stop sublet-lease.timer && systemctl start sublet-lease.service")
    node.check_output(command)
    if timer_on:
        node.check_output("systemctl start sublet-lease.timer")


@mark.parametrize(("lost", "recovery"), cases([("one copy", "expiry"), ("both", "teardown"), ("both", "alone")]))
@mark.on("node-a")
def test_the_ledger_is_damaged(rig, lost, recovery):
    lent = rig(NODES[:1])
    lent.serve()
    [node] = lent.nodes
    both = f"""rm /run/sublet-ledger.json && sed -i '/"name": "stt.service"/s/stt/s?t/' {LEDGER}"""
    damage(node, both if lost == "both" else f"truncate --size=100 {LEDGER}", timer_on=recovery != "teardown")
    if recovery == "teardown":
        [finding] = lent.json("trial.teardown", expect=1)["findings"]
        assert (finding["id"], "lost: 2 of its" in finding["message"]) == ("ledger-unreadable", True)
    elif recovery == "alone":
        lent.wait_until_given_back()
        assert lent.told() == {"node-a": ["ledger-damaged"]}
    else:
        lent.expire()
    lent.assert_as_found()


def kill(node, what):
    if what == "worker":
        node.check_output("kill -KILL $(nvidia-smi --query-compute-apps=pid)")
    else:
        node.check_output(f"systemctl kill --signal=KILL sublet-{what}")


@mark.parametrize(
    ("what", "name", "real"),
    cases(
        [
            ("server", "node-a", False),
            ("ray", "node-a", False),
            ("ray", "node-b", False),
            ("ray", "node-b", True),
        ]
    ),
)
def test_part_of_the_engine_is_killed_and_every_node_notices(rig, what, name, real):
    lent = rig(real=real, sublet_grace="5s")
    lent.serve()
    kill(host(name), what)
    eventually(lambda: not any(map(on_loan, lent.nodes)), 300)
    for node, told in lent.told().items():
        assert told in (["server-lost"], ["peer-lost"]), node
    assert "sublet: starting" in lent.invoke("trial.logs", "--lines", 100000).stdout
    lent.assert_as_found()


@mark.parametrize(
    ("what", "name"),
    cases(
        [("server", "node-a"), ("server-2", "node-a"), ("server", "node-b"), ("worker", "node-b")], lambda *_: NODES[:2]
    ),
)
def test_a_launcher_is_killed_and_each_node_notices_at_once(rig, what, name):
    """vLLM would go on saying that it is healthy. No node waits for another to leave first."""
    lent = rig(NODES[:2], sample="lab-no-ray", sublet_grace="10m")
    lent.serve()
    kill(host(name), what)
    for node in lent.nodes:
        eventually(lambda node=node: lent.tick(node) or "trouble" in ledger(node)["loan"])
    assert lent.json("trial.status", expect=1)["state"] == "failed"
    lent.expire(601)
    assert lent.told() == {name: ["server-lost"] for name in lent.names}
    lent.assert_as_found()


@mark.parametrize(("harm", "recovery"), cases([("reboot", "alone"), ("unplug", "alone"), ("reboot", "teardown")]))
def test_a_launchers_node_is_lost(rig, harm, recovery):
    lent = rig(sample="lab-no-ray", sublet_grace="5s")
    lent.serve()
    invoke(f"lab.{harm}", "--node", "node-b", *["--fabric-only"] * (harm == "unplug"))
    if recovery == "teardown":
        lent.invoke("trial.teardown")
    else:
        lent.wait_until_given_back()
        assert (lent.told()["node-a"], lent.told()["node-c"]) == (["peer-lost"], ["peer-lost"])
    invoke("lab.plug", "--node", "node-b")
    lent.assert_as_found()


@mark.parametrize("recovery", cases([(each,) for each in RECOVERIES], lambda _: NODES[:2]))
def test_the_controller_dies_between_two_launchers(rig, recovery):
    lent = rig(NODES[:2], sample="lab-no-ray")
    with start(*lent.playbooks(*LOAN_STEPS)) as bringup:
        lent.nodes[0].check_output("timeout 300 sh -c %s", f"until grep -qs serve-2.sh {LEDGER}; do sleep 0.05; done")
        kill_tree(bringup.pid)
    lent.recover(recovery)
    lent.assert_as_found()


def test_the_ledger_of_two_launchers_is_lost(rig):
    lent = rig(NODES[:2], sample="lab-no-ray", sublet_grace="5s")
    lent.serve()
    damage(lent.nodes[0], f"rm /run/sublet-ledger.json && sed -i /sublet-server-2/d {LEDGER}")
    lent.wait_until_given_back()
    assert lent.told()["node-a"] == ["ledger-damaged"]
    lent.assert_as_found()
