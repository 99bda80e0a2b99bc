"""Several trials in one loan, on stand-ins."""

import json
from pathlib import Path

import pytest
import released
import yaml
from cli import ROOT, ids, invoke_json, lab_trial
from lab_nodes import NODES, RESIDENTS, RUNNER, ledger, running_residents
from rig import AS_RELEASED, LOAN_STEPS
from shards import sharded
from transfers import write

from sublet import trial as trials
from sublet.runtime import lock
from sublet_node import files

pytestmark = [pytest.mark.lab, pytest.mark.full]


def invocations(nodes, *units):
    """A stop leaves the time of a unit's last start as it is, and any start changes both."""
    shown = "systemctl show -p Id -p InvocationID -p InactiveExitTimestampMonotonic"
    return [node.check_output(f"{shown} {' '.join(units or RESIDENTS[node.name])}") for node in nodes]


def is_patched(node_a, node_b):
    return "SUBLET_ALLOW" in node_a.file(f"/opt/vllm/{RUNNER}").content_string, node_b.file("/run/sublet/hook").exists


def other_runtime(folder):
    """The lab's packages as of another day: a runtime of its own, with nothing to build."""
    keys = yaml.safe_load((ROOT / "trials/lab.yml").read_text())["runtime"]
    keys |= {"as_of": "2026-04-30", "lock": str(folder / "other.json")}
    wanted = trials.Runtime.model_validate(keys).wanted()
    whole = lock.obtain(trials.load(trials.find("lab")).runtime, "x86_64")
    whole.model_copy(update={"wanted": wanted}).write(folder / "other.json")
    return keys, files.fingerprint(wanted)


@pytest.mark.on("node-a", "node-b")
def test_a_loan_goes_to_another_model_and_runtime_with_the_residents_left_down(rig, tmp_path, node_a, node_b):
    lent, (runtime, runtime_key) = rig(NODES[:2]), other_runtime(tmp_path)
    for name, size in (("one", 1 << 10), ("two", 1 << 11)):
        write(tmp_path / name, sharded(size))

    def trial(name, model, serve=(), **more):
        flags = {"pipeline-parallel-size": 3, **dict(serve)}
        return lab_trial(tmp_path, name, model={"source": str(tmp_path / model)}, serve=flags, **more)

    first, other = trial("first", "one"), trial("other", "two", {"max-num-seqs": 2}, runtime=runtime, patches=[])
    try:
        loan = lent.json("trial.bringup", "--yes", "--trial", first)
        down, server = invocations(lent.nodes), invocations([node_a], "sublet-server")
        assert is_patched(node_a, node_b) == (True, True)

        # Neither a failure in steps 1 to 3 nor a single step disturbs the first. No --yes: nobody else is stopped.
        assert "still for trial first" in lent.invoke("trial.bringup", "--trial", trial("lost", "no"), expect=1).stderr
        refused = lent.json("trial.serve", "--trial", trial("flags", "one", {"seed": 1}), expect=1)
        assert {id for _, id in ids(refused)} == {"step-missing"}
        assert (invocations([node_a], "sublet-server"), ledger(node_a)["loan"]["trial"]) == (server, "first")

        said = lent.invoke("trial.bringup", "--trial", trial("wrong", "one", {"quantization": "fp8"}), expect=1).stderr
        assert ("[wrong-answer]" in said, f"trial.bringup --trial {first}" in said) == (True, True)
        assert [(ledger(node)["loan"]["trial"], ledger(node)["loan"]["fuse"]) for node in lent.nodes] == [
            ("wrong", 600)
        ] * 2

        switched = lent.json("trial.bringup", "--trial", other)
        assert (switched["loan"], switched["deadline"]) == (loan["loan"], loan["deadline"])
        assert is_patched(node_a, node_b) == (False, False)
        assert [node.check_output("readlink /run/sublet/model").count("/two-") for node in lent.nodes] == [1, 1]
        status = lent.json("trial.status")
        assert (status["state"], status["trial"], status["trial_file"]) == ("serving", "other", str(other))
        assert lent.json("trial.serve")["changed"] is False
        assert (invocations(lent.nodes), list(map(running_residents, lent.nodes))) == (down, [[], []])
        listed = lent.json("checkpoint.list")["nodes"]["node-b"]["checkpoints"]
        assert [each["name"][:3] for each in listed if each["in_use"]] == ["two"]

        done = lent.json("trial.teardown", "--trial", first, "--weights", "delete")
        assert [Path(each["path"]).name[:3] for each in done["deleted"]] == ["one", "one"]
        assert {each["category"] for node in done["nodes"].values() for each in node["differences"]} == {"kept"}
        lent.assert_as_found()
    finally:
        for node in lent.nodes:
            node.run("/var/lib/sublet/sublet-node give-back")
            node.run("rm -f /data/*/runtimes/%s.json", runtime_key)
        for each in (other, first):
            lent.invoke("checkpoint.delete", "--yes", "--trial", each, expect=None)

    run = Path(done["run_directory"])
    assert json.loads((run / "node-b/trial-1.settings.json").read_text())["name"] == "first"
    shown = invoke_json("trial.report", "--run", run)
    assert [(each["trial"], list(each["results"])) for each in shown["benchmarks"]] == [
        (name, ["cold"]) for name in ("first", "wrong", "other")
    ]
    report = Path(shown["markdown"]).read_text()
    assert ("| max-num-seqs | 4 | 4 | 2 |" in report, report.count(" | back | 1 | ")) == (True, 8)


@pytest.mark.on("node-a")
def test_a_released_loan_is_switched_and_then_serves_another_file_of_that_name(rig, tmp_path, node_a):
    lent = rig(["node-a"], **AS_RELEASED)
    released.run(*lent.playbooks(*LOAN_STEPS))
    before, down = ledger(node_a)["loan"], invocations([node_a])

    switched = lent.json("trial.bringup", "--trial", lent.write_trial("other", seed=1))
    assert (switched["loan"], switched["deadline"]) == (before["id"], before["deadline"])
    (tmp_path / "winner").mkdir()
    twin = lab_trial(tmp_path / "winner", "other", serve={"pipeline-parallel-size": 2, "seed": 2})
    lent.invoke("trial.serve", "--trial", twin)
    assert (ledger(node_a)["loan"]["trial_file"], invocations([node_a])) == (str(twin), down)

    run = lent.json("trial.teardown")["run_directory"]
    lent.assert_as_found()
    shown = invoke_json("trial.report", "--run", run)
    assert [each["trial"] for each in shown["benchmarks"]] == ["lab", "other", "other"]
    assert "| seed | not set | 1 | 2 |" in Path(shown["markdown"]).read_text()
