"""`invoke trial.plan`, as a user runs it, on the example inventory's declared hardware."""

import headers
import pytest
import yaml
from cli import ROOT, invoke, invoke_json
from unit.tasks.test_trial_command import no_node_is_touched  # noqa: F401

EXAMPLE = ("--inventory", "inventory/example", "--trial")


def trial(folder, made, **serve):
    keys = yaml.safe_load((ROOT / "trials/qwen3.5-397b.yml").read_text())
    keys["model"], keys["serve"] = {"source": str(headers.write(folder / "my model", made))}, keys["serve"] | serve
    (folder / "trial.yml").write_text(yaml.safe_dump(keys))
    return folder / "trial.yml"


def test_the_reference_trial_from_headers_alone(tmp_path):
    shown = invoke_json("trial.plan", *EXAMPLE, trial(tmp_path, headers.qwen_files()))
    run = shown["serve"]
    assert [stage["weights"] / 2**30 for stage in run["stages"]] == pytest.approx([124.4, 124.4, 126.3], rel=0.01)
    assert {name: round(node["pinned"] / 2**30) for name, node in run["nodes"].items()} == {"node-a": 128, "node-b": 64}
    assert (shown["fits"], run["offload_gb"]) == (True, 64)
    assert shown["recommended"]["serve"]["cpu-offload-gb"] == run["recommended_offload_gb"] < 64


def test_a_near_miss_is_warned_of_and_exits_with_0(tmp_path):
    made = headers.files(*headers.dense(layers=3, width=3_420_000, vocabulary=1000))
    near = trial(tmp_path, made, **{"cpu-offload-gb": 0, "max-num-batched-tokens": 512})
    near.write_text(yaml.safe_dump({**yaml.safe_load(near.read_text()), "smoke": None}))
    said = invoke("trial.plan", *EXAMPLE, near).stdout
    assert said.startswith("It may not fit.\n")
    assert "most likely" in said


def test_a_trial_that_does_not_fit_exits_with_1_and_auto_mends_it(tmp_path):
    large = headers.files(*headers.dense(layers=30, width=400_000))
    refused = invoke("trial.plan", *EXAMPLE, trial(tmp_path / "a", large), expect=1)
    assert "node-b: Stage 2 of the trial" in refused.stderr
    assert "runbooks/failures/gpu-short.md" in refused.stderr
    recommended = yaml.safe_load(refused.stdout.split("for the trial file:")[1].partition("\n\n")[0])["serve"]

    mended = trial(tmp_path / "b", large, **{"cpu-offload-gb": "auto", "cpu-offload-params": None})
    assert f"--cpu-offload-gb {recommended['cpu-offload-gb']} " in invoke("trial.command", *EXAMPLE, mended).stdout
