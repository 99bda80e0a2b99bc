"""The next plan uses what an earlier start logged."""

import json
from dataclasses import replace

import pytest
from made_run import append
from unit.plan import published, real_runs

from sublet import paths
from sublet.plan import past, report, text
from sublet.plan.machines import Gpu, Machine
from sublet.plan.settings import GIB

FLAGS = {"max_model_len": 8192, "gpu_memory_utilization": 0.9}
BUDGET = 0.9 * 80


def planner(**serve):
    """Two cards on the head, and one on another node."""
    made = real_runs.planner(published.summary(published.llama_8b), 80, **FLAGS | serve)
    lent = {"a": (0, 1), "b": (0,)}
    cards = {node: tuple(Gpu(node, index, 80 * GIB, name="Big") for index in lent[node]) for node in lent}
    machines = [Machine(node, cards[node], 512 * GIB, is_head=node == "a") for node in lent]
    return replace(made, machines=machines, starts=past.starts(made.trial, machines))


def plan(**serve):
    return report.of(planner(**serve))


def logged(weights, left, prefix="(Worker pid=7)"):
    return [
        f"{prefix} INFO [gpu_model_runner.py:1] Model loading took {weights} GiB memory and 9.1 seconds",
        f"{prefix} INFO [gpu_worker.py:1] Available KV cache memory: {left} GiB",
    ]


def ran(lines, name="20270101-one", gpu="Big", failed=False, change=None, **serve):
    folder, trial = paths.runs() / name, planner(**serve).trial.model_dump(mode="json") | (change or {})
    for node, gpus in (("a", [0, 1]), ("b", [0])):
        (folder / node).mkdir(parents=True)
        append(
            folder / node / "settings.json",
            [{"name": "x", "trial": trial, "host": {"is_head": node == "a", "gpus": gpus}}],
        )
    (folder / "a/serve.sh").write_text("exec vllm serve")
    if failed:
        (folder / "a/serve.log").write_text("\n".join(lines))
        failure = {"format": 1, "step": "serve", "settings": trial, "findings": [{"id": "gpu-short"}]}
        (folder / "failure.json").write_text(json.dumps(failure))
    else:
        launch = {"launch": "1", "trial": trial, "script": "exec vllm serve", "head_gpus": [gpu], "memory_lines": lines}
        append(folder / "a/launches.jsonl", [launch])
    return folder


def gib(shown, key):
    return [round(each[key] / GIB, 2) for each in shown["serve"]["stages"]]


def test_the_same_settings_get_the_logged_figures_and_the_plan_says_so():
    assert plan()["serve"]["learned_from"] is None
    ran([*logged(16.5, 48), "INFO Maximum concurrency for 8,192 tokens per request: 24.00x"])
    shown = plan(gpu_memory_utilization=0.5)
    assert [gib(shown, key) for key in ("weights", "working", "least_cache", "doubt")] == [[16.5], [7.5], [2], [0.25]]
    assert text.lines(shown)[2].startswith(
        "It uses the memory that vLLM logged for this model on these GPUs, in run 2027"
    )
    assert not any("Working memory" in each for each in shown["serve"]["rough"])


def test_a_start_that_failed_is_no_longer_said_to_fit():
    assert plan()["verdict"] == "fits"
    ran([*logged(15, 0.4), "ValueError: To serve at least one request, (1.0 GiB KV cache is needed"], failed=True)
    assert plan()["verdict"] == "does not fit"


def test_other_settings_are_corrected_by_as_much_and_keep_their_doubt():
    before, other = plan(), plan(max_num_seqs=8)
    ran(logged(15, BUDGET - 15 - gib(before, "working")[0] - 3))
    after = plan(max_num_seqs=8)
    assert gib(after, "working")[0] == pytest.approx(gib(other, "working")[0] + 3, abs=0.02)
    assert gib(after, "doubt") == gib(other, "doubt")
    assert "had other settings" in " ".join(text.lines(after)[2:4])


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("(RayWorkerWrapper pid=7)", "(RayWorkerWrapper pid=8, ip=10.0.0.2)"),
        ("(Worker_PP0 pid=7)", "(Worker_PP2 pid=8)"),
    ],
)
def test_only_each_nodes_first_rank_logs(first, last):
    ran([*logged(6, 60, last), *logged(7, 62, first)], pp=3)
    shown = plan(pp=3)
    assert [each["is_measured"] for each in shown["serve"]["stages"]] == [True, False, True]
    assert (gib(shown, "weights")[::2], gib(shown, "working")[::2]) == ([7, 6], [3, 6])


@pytest.mark.parametrize(
    "then",
    [
        {"gpu": "Another"},
        {"tp": 2},
        {"quantization": "fp8"},
        {"change": {"model": {"source": "org/other"}}},
        {"change": {"runtime": {"python": "3.12.3", "vllm": "0.35.0"}}},
    ],
)
def test_nothing_is_learned_from_another_card_model_release_or_way_of_loading(then):
    ran(logged(30, 1), **then)
    assert plan()["serve"]["learned_from"] is None


def test_a_damaged_run_is_passed_over():
    ran(logged(16, 48))
    (ran(logged(30, 1), "20270102-two") / "a/settings.json").write_text("{")
    assert plan()["serve"]["learned_from"] == "20270101-one"
