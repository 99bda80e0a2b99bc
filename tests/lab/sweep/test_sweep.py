"""Benchmarks and sweeps on the lab's nodes, with the stand-in for vLLM."""

import json
import signal
from pathlib import Path

import pytest
import yaml
from cli import ids, invoke_json, read_until, start
from lab_nodes import is_active, ledger
from rig import eventually

from sublet import trial as trials

pytestmark = [pytest.mark.lab, pytest.mark.full]

VARIANTS = {
    "dies": {"serve": {"kv-cache-dtype": "fp8"}},
    "babbles": {"serve": {"quantization": "fp8"}},
    "too-wide": {"serve": {"tensor-parallel-size": 3}},
    "wider": {"serve": {"max-num-seqs": 4}},
}


@pytest.fixture
def serving(rig):
    made = rig(("node-a", "node-b"))
    made.trial = made.write_trial(**{"max-num-seqs": 1})
    made.switch("pace", "0.1 0.05")
    made.serve()
    return made


def sweep_file(folder, **keys):
    (path := folder / "mine.yml").write_text(yaml.safe_dump({"bench": {"output_tokens": 8}, **keys}, sort_keys=False))
    return path


def test_a_sweep_outlives_failures_and_an_interrupt_with_the_residents_stopped_once(serving, tmp_path, node_a):
    file = sweep_file(tmp_path, variants=VARIANTS)
    ray = node_a.check_output("systemctl show --property=InvocationID sublet-ray")
    with start("invoke", "trial.sweep", "--inventory", serving.inventory, "--sweep", file) as first:
        read_until(first, "babbles: serving it")
        first.send_signal(signal.SIGINT)
        assert "Run this again to resume" in first.stdout.read()

    resumed = serving.invoke("trial.sweep", "--sweep", file, "--json")
    assert "dies: failed earlier" in resumed.stderr
    state = json.loads(resumed.stdout)
    found = {each["name"]: each for each in state["variants"]}
    assert [each["outcome"] for each in found.values()] == ["measured", "failed", "failed", "skipped", "measured"]
    assert "no FP8 cache" in found["dies"]["reason"]
    assert "wrong-answer" in found["babbles"]["reason"]
    assert trials.load(Path(state["winner_file"])).serve["max-num-seqs"] == 4
    assert "--max-num-seqs 1" in node_a.file("/run/sublet/serve.sh").content_string
    assert node_a.check_output("systemctl show --property=InvocationID sublet-ray") == ray
    assert ledger(node_a)["loan"]["fuse"] is None

    assert serving.json("trial.serve", "--trial", state["winner_file"])["state"] == "serving"
    run = serving.json("trial.teardown")["run_directory"]
    serving.assert_as_found()
    report = Path(invoke_json("trial.report", "--run", run)["markdown"]).read_text()
    assert report.count(" | back | 1 | ") == 8
    assert "The winner is wider." in report


def test_a_sweep_starts_nothing_that_the_lease_has_no_time_for(serving, tmp_path):
    serving.invoke("trial.extend", "--lease", "9m")
    state = serving.json("trial.sweep", "--sweep", sweep_file(tmp_path, variants=VARIANTS), expect=1)
    assert ids(state) == [("", "sweep-unfinished")]
    assert serving.json("trial.status")["state"] == "serving"


def test_telemetry_ends_with_an_interrupted_benchmark_and_with_the_lease(serving):
    def benchmark():
        process = start("invoke", "trial.bench", "--inventory", serving.inventory, "--output-tokens", 1900)
        eventually(lambda: all(is_active(node, "sublet-telemetry") for node in serving.nodes))
        return process

    with benchmark() as process:
        process.send_signal(signal.SIGINT)
        assert "Interrupted" in process.stdout.read()
    assert not any(is_active(node, "sublet-telemetry") for node in serving.nodes)
    with benchmark() as process:
        serving.expire()
        assert "Traceback" not in process.stdout.read()
    assert process.returncode == 1
    serving.assert_as_found()
