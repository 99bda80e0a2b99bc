"""lab-gguf: a real mixture of experts on the real llama.cpp."""

import json
from pathlib import Path

import pytest
import yaml
from cli import ROOT, ids, invoke, invoke_json, lab_trial
from lab_nodes import RESIDENTS, running_residents

pytestmark = [pytest.mark.lab, pytest.mark.full]
KEY = "k3y-that-no-engine-may-show"


@pytest.fixture
def lent(rig, allowed):
    invoke("lab.build", "--what", "gguf", timeout=900)
    return rig(allowed, real=True, sample="lab-gguf")


@pytest.mark.on("node-a")
def test_from_the_plan_to_the_report_with_a_key(lent, node_a, tmp_path):
    (tmp_path / "key").write_text(KEY)
    lent.trial = lab_trial(tmp_path, "gguf", "lab-gguf", api_key_file="key", serve={"threads-typo": 1})
    assert ids(lent.bringup(expect=2)) == [("node-a", "bad-flags")]
    assert running_residents(node_a) == RESIDENTS["node-a"]

    lab_trial(tmp_path, "gguf", "lab-gguf", api_key_file="key", waive=[])
    stages = lent.json("trial.plan", "--trial", lent.trial)["serve"]["stages"]
    served = lent.bringup()
    assert "Thursday" in served["answer"] and {each["id"] for each in served["warnings"]} == {"slow-build"}
    assert lent.bringup()["changed"] is False
    assert node_a.run('curl -sf localhost:8000/v1/completions -d \'{"prompt": "a"}\'').failed
    assert KEY not in node_a.check_output("ps -ef; cat /var/lib/sublet/logs/%s/serve.log", served["loan"])
    asked = "llama-fit-params -m /run/sublet/model/*.gguf -c 2048 --fit-print on 2> /dev/null"
    _, weights, cache, _ = node_a.check_output(f". /run/sublet/env.sh; {asked}").split()
    assert sum(each["cache"] for each in stages) >> 20 == int(cache)
    assert sum(each["weights"] for each in stages) >> 20 == int(weights)

    measured = lent.json("trial.bench", "--prompt-tokens", 16, "--output-tokens", 8, "--passes", 1)
    load = measured["results"]["load"]
    assert (load["prompt_tokens"], load["output_tokens"], load["errors"], measured["notes"]) == (16, 8, [], [])
    run = lent.json("trial.teardown")["run_directory"]
    lent.assert_as_found()
    report = Path(invoke_json("trial.report", "--run", run)["markdown"]).read_text()
    assert "| node-a | 3.12.3 | 9222 |" in report and "There is no plan" not in report


@pytest.mark.on("node-b")
def test_a_sweep_prepares_everything_first_and_does_not_choose_what_is_wrong(lent, tmp_path):
    sweep = yaml.safe_load((ROOT / "trials/sweeps/lab-gguf.yml").read_text())
    lab_trial(tmp_path, "typo", "lab-gguf", serve={"threads-typo": 1})
    sweep["variants"]["typo"] = {"trial": "./typo.yml"}
    (tmp_path / "sweep.yml").write_text(yaml.safe_dump(sweep, sort_keys=False))
    done = lent.invoke(
        "trial.sweep", "--trial", "lab-gguf", "--sweep", tmp_path / "sweep.yml", "--yes", "--json", timeout=2400
    )
    assert done.stderr.index("typo: failed") < done.stderr.index("4/11 lease")
    state = json.loads(done.stdout)
    eight, four, half, typo = state["variants"]
    assert eight["quality"]["kl"] < four["quality"]["kl"] < half["quality"]["kl"]
    assert (half["quality"]["verdict"], "rank" in half, typo["outcome"]) == ("different", False, "failed")
    assert state["winner"] in ("baseline", "4-bit")
    assert lent.json("trial.status")["state"] == "serving"
    run = lent.json("trial.teardown")["run_directory"]
    lent.assert_as_found()
    report = Path(invoke_json("trial.report", "--run", run)["markdown"]).read_text()
    assert report.count(" | back | 1 | ") == len(RESIDENTS["node-b"]) and "speed against its quality" in report
