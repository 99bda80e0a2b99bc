"""Sharing the nodes with their owners, and with other operators."""

import json
import re
import time

from cli import ids, run, start
from lab_nodes import NODES, RUNNER, ledger, running_residents
from pytest import approx, mark
from rig import ZOO, at, eventually, put

pytestmark = mark.lab


def listening(node):
    addresses = node.check_output("ss -Hltnp | grep -v containerd | awk '{print $4}'").split()
    return {int(each.rpartition(":")[2]) for each in addresses} - {22}


@mark.on("node-b")
def test_residents_of_every_kind_stay_quiet_and_come_back(with_zoo, rig, node_b):
    lent = rig(["node-b"], residents={"node-b": ZOO})
    assert listening(node_b) == {7201, 7202, 8000, 8201, 8204, 8205, 8206, 8207, 8209, 8210}
    node_b.check_output("setsid bash -c 'exec cat < /dev/tcp/127.0.0.1/7202' > /dev/null 2>&1 &")
    eventually(lambda: "echo@" in node_b.check_output("systemctl list-units --state=running"))
    lent.play("lease", "quiet")
    assert listening(node_b) == set()
    assert "echo@" not in node_b.check_output("systemctl list-units --state=running")

    as_ada = "runuser -u ada -- env XDG_RUNTIME_DIR=/run/user/$(id -u ada)"
    node_b.check_output("rm /run/zoo-ticked; date > /etc/zoo/inbox")
    for attempt in ("wakes.socket", "every-second.timer", "inbox.path", "wanting", "wanted", "model-server"):
        assert node_b.run(f"systemctl start {attempt}").failed
    assert node_b.run(f"{as_ada} systemctl --user start notebook").failed
    assert node_b.run(
        "systemd-run --collect -p Requires=model-server.service -p After=model-server.service true"
    ).failed
    node_b.check_output("podman start web spare && /etc/zoo/daemon start > /dev/null 2>&1")
    eventually(lambda: listening(node_b) == {8206, 8207, 8208} or "again" in json.dumps(ledger(node_b)["events"]))
    eventually(lambda: lent.tick(node_b) or listening(node_b) == set())
    assert not node_b.file("/run/zoo-ticked").exists

    found = lent.json("trial.teardown")["nodes"]["node-b"]
    states = {each["name"]: each["state"] for each in found["residents"] if each["name"] != "every-second"}
    assert {name for name, state in states.items() if state != "healthy"} == {"wanted", "spare"}
    assert {
        each["category"] for each in found["differences"] if not each["name"].startswith(("every-second", "echo@"))
    } == {"kept"}
    assert node_b.file("/run/zoo-ticked").exists
    lent.assert_as_found()


@mark.full
@mark.on("node-b")
def test_residents_that_could_not_come_back_are_refused_before_anything_stops(with_zoo, rig, node_b):
    node_b.check_output("podman run --detach --rm --name once box /serve 8211")
    declared = [*ZOO, {"name": "once", "container": "once"}, {"name": "typo", "compose": "shoq"}]
    try:
        lent = rig(["node-b"], residents={"node-b": declared})
        assert ids(lent.bringup(expect=1)) == [("node-b", "resident-transient"), ("node-b", "resident-unknown")]
        lent.assert_as_found()
    finally:
        node_b.check_output("podman stop once")


@mark.full
@mark.on("node-a")
def test_the_unhealthy_are_not_blamed_on_us_and_the_owner_is_told_of_one_that_does_not_return(rig, node_a):
    declared = [
        {"name": "stt", "check": at(1)},
        {"name": "tts-1", "check": {"command": "test ! -e /run/stand-in/broken"}, "timeout": 1},
        *({"name": name} for name in ("tts-2", "tts-3", "image")),
    ]
    lent = rig(["node-a"], residents={"node-a": declared})
    lent.play("lease", "quiet")
    lent.switch("broken")
    lent.expire()
    assert lent.told() == {"node-a": ["expired", "resident-down"]}
    status = lent.invoke("trial.status").stdout
    assert "tts-1.service did not come back" in status
    assert "stt              unhealthy, as it was before the loan" in status
    assert "stt.service did not" not in status
    lent.assert_as_found()


@mark.full
@mark.on("node-b")
def test_an_undeclared_process_on_a_gpu_is_named_and_left(rig, node_b):
    node_b.check_output("systemd-run --quiet --unit=stray lab-resident --port 8300 --gpu 0 --mib 20000")
    try:
        pid = node_b.check_output("systemctl show --property=MainPID --value stray")
        lent = rig(["node-b"], residents_gpu_timeout=1)
        [finding] = lent.bringup(expect=1)["findings"]
        assert (finding["id"], f"pid {pid}, 20000 MiB" in finding["message"]) == ("gpu-busy", True)
        assert node_b.check_output("systemctl show --property=MainPID --value stray") == pid
        lent.assert_as_found()
    finally:
        node_b.run("systemctl stop stray")


@mark.on("node-a")
def test_the_audit_sorts_each_difference(rig, node_a):
    lent = rig(["node-a"])
    lent.play("lease", "shm", "ray", "patch")
    runner, store = f"/opt/vllm/{RUNNER}", "/data/sublet"
    fragments = [f"{store}/cache/900/blob.incomplete", "/var/lib/sublet/work/home/fragment"]
    node_a.check_output("cp -a /var/lib/sublet/ledger/open/backups /var/tmp/backups")
    try:
        for path in fragments:
            node_a.check_output(f"head -c 64000000 /dev/zero > {path}")
        put(node_a, runner, "upgraded = True\n")
        node_a.check_output("useradd --system newcomer && systemd-run --quiet --unit=new lab-resident --port 8300")

        done = lent.json("trial.teardown", expect=3)
        found = {each["name"]: each for each in done["nodes"]["node-a"]["differences"]}
        assert [found[path][key] for path in fragments for key in ("category", "size", "owner", "remove")] == [
            value for path in fragments for value in ("residue", 64000000, "root", f"sudo rm -r -- {path}")
        ]
        assert len(done["findings"]) == 2
        assert {found[name]["category"] for name in (runner, "newcomer", "new.service", "127.0.0.1:8300")} == {
            "changed"
        }
        assert found[f"{store}/cache/900"]["category"] == "kept"
        assert node_a.file(runner).content_string == "upgraded = True\n"

        assert lent.json("trial.audit", "--purge", expect=3)["findings"] == done["findings"]
        assert [node_a.file(path).size for path in fragments] == [64000000] * 2
        for path in fragments:
            node_a.check_output(found[path]["remove"])
        lent.invoke("trial.audit")
    finally:
        node_a.run(f"systemctl stop new; userdel newcomer; rm -rf /var/lib/sublet/work {fragments[0]}")
        node_a.check_output(f"cat /var/tmp/backups/*runner.py > {runner} && rm -r /var/tmp/backups")


@mark.full
def test_of_two_racing_bringups_one_wins_and_another_operator_is_refused(rig, node_a):
    lent = rig(NODES[:2])
    with lent.start_bringup() as first, lent.start_bringup() as second:
        said = {process.communicate()[0]: process.returncode for process in (first, second)}
    assert sorted(said.values()) == [0, 1]
    assert "is bringing up trial lab on these nodes right now" in max(said, key=said.get)

    loan = ledger(node_a)["loan"]
    grace = {"USER": "grace", "LOGNAME": "grace"}
    other = lent.json("trial.bringup", "--yes", "--trial", lent.write_trial("other"), expect=1, **grace)
    assert ids(other) == [("node-a", "loan-held"), ("node-b", "loan-held")]
    assert f"{loan['operator']} holds this node for trial lab until " in other["findings"][0]["message"]
    assert lent.json("trial.status", USER="grace", LOGNAME="grace")["state"] == "serving"
    lent.invoke("trial.teardown", USER="grace", LOGNAME="grace")
    lent.assert_as_found()


@mark.full
def test_of_two_plain_playbooks_one_gets_every_node_and_the_others_rollback_spares_it(rig):
    lent = rig()
    racers = {
        loan: start(*lent.playbooks("lease"), "-e", f"loan={loan}") for loan in (f"{time.time_ns()}-{n}" for n in "ab")
    }
    statuses = {loan: (process.communicate(), process.returncode)[1] for loan, process in racers.items()}
    assert sorted(statuses.values()) == [0, 2]
    winner, loser = sorted(statuses, key=statuses.get)
    run(*lent.playbooks("teardown"), "-e", f"loan={loser}")
    assert [ledger(node)["loan"]["id"] for node in lent.nodes] == [winner] * 3


@mark.full
@mark.on("node-b")
def test_changed_flags_restart_the_server_and_a_changed_environment_restarts_ray(rig, node_b):
    def started():
        shown = "systemctl show --property=InvocationID --property=InactiveEnterTimestampMonotonic --value"
        return [node_b.check_output(f"{shown} {unit}") for unit in ("sublet-server", "sublet-ray", "model-server")]

    lent = rig(["node-b"])
    deadline, first = lent.bringup()["deadline"], started()
    lent.write_trial(**{"max-num-seqs": 2})
    assert lent.bringup()["deadline"] == deadline
    second = started()
    assert [a == b for a, b in zip(first, second, strict=True)] == [False, True, True]
    assert "--max-num-seqs 2" in node_b.file("/run/sublet/serve.sh").content_string

    with (lent.inventory / "host_vars/node-b.yml").open("a") as variables:
        variables.write("sublet_infiniband: true\n")
    lent.bringup()
    assert [a == b for a, b in zip(second, started(), strict=True)] == [False, False, True]
    assert running_residents(node_b) == []


@mark.full
def test_the_timer_firing_during_a_teardown_is_harmless(rig):
    lent = rig(NODES[:2])
    lent.serve()
    with start("invoke", "trial.teardown", "--inventory", lent.inventory, "--json") as teardown:
        eventually(lambda: "ending" in ledger(lent.nodes[0])["loan"])
        lent.expire()
        said = teardown.communicate()[0]
    assert teardown.returncode == 0, said
    assert [each["released"] for each in json.loads(said[said.index("{") :])["nodes"].values()] == [True, True]
    lent.assert_as_found()


@mark.full
@mark.on("node-a", "node-c")
def test_purge_removes_environments_and_caches_and_keeps_weights(rig, node_a, node_c):
    lent = rig(["node-a", "node-c"])
    lent.play("lease")
    assert {id for _, id in ids(lent.json("trial.audit", "--purge", expect=1))} == {"loan-held"}
    try:
        done = lent.json("trial.teardown", "--purge")["nodes"]
        assert max(each["size"] for each in done["node-c"]["purged"]) > 100 << 20
        assert node_c.check_output("find /data/sublet -type f") == ""
        assert node_a.run("cd /data/sublet/checkpoints/*/ && sha256sum -c $PWD.sha256").succeeded
        lent.assert_as_found()
    finally:
        lent.invoke("trial.runtime", "--trial", lent.trial)


@mark.on("node-b")
def test_the_lease_reaches_the_node_when_step_2_changes_something_and_step_3_nothing(rig, node_b):
    """Step 3 then reads the trial afresh, without its lease, and step 4 must not make do with that."""
    lent = rig(["node-b"])
    lent.invoke("trial.prepare", "--trial", lent.write_trial(seed=1))
    said = lent.invoke("trial.bringup", "--yes", "--trial", lent.write_trial(seed=2), "--lease", "3h").stderr
    assert re.findall(r"[23]/11 \w+ +(\w+)", said) == ["changed", "ok"]
    assert ledger(node_b)["loan"]["lease"] == 3 * 3600
    assert ledger(node_b)["loan"]["deadline"] == approx(time.time() + 3 * 3600, abs=600)
