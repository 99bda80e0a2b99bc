"""The report of a loan that had several trials."""

import json
from pathlib import Path

import made_run
import pytest
from made_run import TRIAL, append, request

from sublet.measure import runs
from sublet.report import writing

SMALL = TRIAL | {
    "model": TRIAL["model"] | {"source": "org/small"},
    "runtime": TRIAL["runtime"] | {"vllm": "0.36.0", "ray": None},
    "serve": TRIAL["serve"] | {"cpu-offload-gb": 8},
    "patches": [],
}


def switch(folder, name, trial, launch=None):
    """As the nodes record it. The run's first trial is as e60db59 wrote it, with no name on its start."""
    for own in folder.glob("node-*"):
        before = json.loads((own / "settings.json").read_text())
        (own / "settings.json").rename(own / f"trial-{len(list(own.glob('trial-*'))) + 1}.settings.json")
        versions = {"versions": {"python": "3.12.3", "vllm": trial["runtime"]["vllm"]}}
        append(own / "settings.json", [before | {"name": name, "trial": trial, "runtime": versions}])
    if launch:
        started = {"launch": launch, "name": name, "trial": trial, "script": f"exec {launch}", "head_gpus": []}
        append(folder / "node-a/launches.jsonl", [started | {"memory_lines": ["the head's"]}])
        append(folder / "node-a/requests.jsonl", [request("cold", seconds=25, first_token=5, launch=launch)])


@pytest.fixture
def folder(tmp_path):
    return made_run.write(tmp_path / "run")


def report(folder):
    shown, lines = writing.write([folder], folder)
    return Path(shown["markdown"]).read_text(), [(e["trial"], list(e["results"])) for e in shown["benchmarks"]], lines


def test_a_trial_with_only_its_cold_request_is_compared(folder):
    switch(folder, "small", SMALL, "second")
    text, benchmarks, lines = report(folder)
    assert benchmarks == [("big", ["cold", "warm", "load"]), ("small", ["cold"])]
    assert {"run, big, benchmark 1", "run, small, no benchmark"} < set(lines)
    for said in (
        "# Trials big and small",
        "| big | Qwen/Qwen3.5-397B-A17B-FP8 | vLLM 0.19.1 on Ray ",
        "| small | org/small | vLLM 0.36.0 | ",
        "|  | big, benchmark 1 | small, no benchmark |",
        "| Cold: total tokens/s | 2.00 | 4.00 |",
        "| Under load: total tokens/s | 20.00 | n/a |",
        "| cpu-offload-gb | 64 | 8 |",
        "| patches | offload-hybrid-kv | none |",
        "exec second",
        "Warm speed and telemetry of small:",
    ):
        assert said in text
    assert "| max-model-len |" not in text
    first, second = text.split("Versions of trial ")[1:]
    assert ("| ray |" in first, "| ray |" in second, "| node-b | 3.12.3 | 0.36.0 |" in second) == (True, False, True)


def test_two_benchmarked_trials_of_one_name_are_told_apart(folder):
    switch(folder, "big", SMALL, "second")
    append(folder / "node-a/benches.jsonl", [made_run.bench("two") | {"launch": "second", "name": "big"}])
    append(folder / "node-a/requests.jsonl", made_run.requests(16, "two", launch="second")[2:])
    text, benchmarks, _ = report(folder)
    assert [name for name, _ in benchmarks] == ["big", "big"]
    assert "| Against the first |  | +25.0% |" in text
    assert "| model | Qwen/Qwen3.5-397B-A17B-FP8 | org/small |" in text


def test_a_trial_that_never_started_has_no_figures_and_going_back_adds_no_trial(folder):
    switch(folder, "small", SMALL)
    switch(folder, "big", TRIAL | {"lease": "9h"}, "third")
    (folder / "node-a/serve.sh").write_text("exec third")
    text, benchmarks, _ = report(folder)
    assert benchmarks == [("big", ["cold", "warm", "load"]), ("small", [])]
    assert "| Cold: total tokens/s | 2.00 | n/a |" in text
    assert ("No server was started." in text, "exec third" in text) == (True, False)


def test_a_trial_that_only_a_sweep_measured_is_compared_by_its_baseline(folder):
    (sweep := folder / "sweeps/mine").mkdir(parents=True)
    append(sweep / "sweep.json", [{"variants": [{"benches": ["one"]}]}])
    switch(folder, "small", SMALL, "second")
    run = runs.Run(folder)
    assert ([each.name for each in run.compared], run.chief.name) == (["big", "small"], "big")


def test_each_launcher_shows_its_script_and_its_memory(folder):
    switch(folder, "small", SMALL, "second")
    names = {"node-a": ["serve", "serve-2"], "node-b": ["serve"]}
    nodes = {
        node: [{"name": name, "script": f"exec {node} {name}", "memory_lines": [f"{node} {name} took"]} for name in own]
        for node, own in names.items()
    }
    append(folder / "node-a/launchers.jsonl", [{"launch": "second", "nodes": nodes}])
    text, _, _ = report(folder)
    for node, name in [(each, name) for each, own in names.items() for name in own]:
        assert f"{node}, {name}:\n\n```\n{node} {name} took\n```" in text
        assert f"{node}, {name}:\n\n```\nexec {node} {name}\n```" in text
    assert "```\na line\n```" in text
