"""The two tasks as a user without torch meets them."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest
from cli import run
from invoke import Context

from sublet.experts import on_node
from sublet.tasks import experts

# Expert 3 is used by every token, and two others in turn.
ROUTES = [[[3, token % 2]] for token in range(10)]
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from invoke.main import program; program.run()"

NEEDS_TORCH = pytest.mark.skipif(not find_spec("transformers"), reason="needs the experts extra")


@pytest.fixture(autouse=True)
def trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SUBLET_RUNS", str(tmp_path))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / "vllm.json").write_text(json.dumps({"choices": [{"routed_experts": ROUTES}]}))
    return tmp_path / "vllm.json"


def test_locality_needs_no_torch_and_prints_its_curves(trace, tmp_path):
    flags = ["--trace", trace, "--expert-mib", 500, "--budget-mib", "1000,4000", "--memory-gib", 1, "--json"]
    report = json.loads(run(sys.executable, "-c", WITHOUT_TORCH, "experts.locality", *flags).stdout)
    rates = {(row["policy"], row["budget_mib"]): row["hit_pct_decode"] for row in report["curves"]}
    assert len(rates) == 10
    assert (rates["lru", 1000], rates["belady", 1000], rates["lru", 4000]) == (45, 65, 85)
    assert (report["faulted_experts_per_token"], report["max_resident_per_layer"]) == (1.1, 2)
    assert report["verdict"]["answer"] == "too-slow"
    assert (tmp_path / "experts/vllm.png").read_bytes().startswith(b"\x89PNG")


def test_without_an_experts_size_there_are_curves_by_share_and_no_verdict(capsys):
    experts.locality(Context(), "vllm.json", chart="chart.svg")
    said = capsys.readouterr().out
    assert ["75%", "85.0"] in [line.split()[:2] for line in said.splitlines()]
    assert "No verdict without an expert's size" in said


def test_tracing_here_without_torch_says_what_to_install(tmp_path):
    done = run(sys.executable, "-c", WITHOUT_TORCH, "experts.trace", "--model", tmp_path, expect=1)
    assert "scripts/setup --experts" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="nodes are Linux")
def test_a_trace_on_a_node_ends_when_a_process_above_its_parent_does():
    watch = "from sublet.experts.on_node import _ancestors as a, _end_with_the_session as e; a = a(); print(); e(a)"
    shell = ["sh", "-c", '"$@"; true', "-"]
    with subprocess.Popen([*shell, *shell, sys.executable, "-uc", watch], stdout=subprocess.PIPE) as session:
        assert session.stdout.readline() == b"\n"
        session.kill()
        assert session.communicate(timeout=60)[0] == b""  # The pipe closes only when the watcher has ended.


def test_listing_the_tasks_imports_nothing_heavy():
    imported = run(sys.executable, "-c", "import sys, tasks; print(*sys.modules)").stdout.split()
    assert "sublet.tasks.experts" in imported
    assert not {"matplotlib", "numpy", "torch", "transformers"} & set(imported)


@pytest.mark.parametrize(
    ("task", "flags", "cause"),
    [
        ("locality", {"trace": "absent"}, "absent cannot be read"),
        ("locality", {"budget_mib": "1000"}, "Give --expert-mib"),
        ("locality", {"budget_mib": "1000,"}, "--budget-mib is ''"),
        ("locality", {"memory_gib": "nan"}, "--memory-gib is 'nan'"),
        ("locality", {"link_gb_per_s": "0"}, "--link-gb-per-s is '0'"),
        ("locality", {"experts": "3"}, "it names expert 3"),
        ("locality", {"chart": "chart"}, "The ending of --chart"),
        ("locality", {"chart": "vllm.json/chart.png"}, "cannot be written"),
        ("trace", {"model": None}, "Name one thing"),
        ("trace", {"node": "node-a"}, "Name one thing"),
        ("trace", {"resident": "25"}, "from 0 to 1"),
        ("trace", {"resident": "1", "budget_mib": "9"}, "given twice"),
        ("trace", {"max_tokens": "2.5"}, "a whole number"),
        ("trace", {"prompt": " "}, "There is no prompt"),
        ("trace", {"prompts": "absent"}, "absent cannot be read"),
        ("trace", {"device": "tpu"}, "one of cpu, cuda"),
        ("trace", {"out": "."}, "is a folder"),
        pytest.param("trace", {"model": "./absent"}, "There is no folder", marks=NEEDS_TORCH),
        ("trace", {"model": None, "node": "node-a", "prompt": "x" * on_node.LONGEST_JOB}, "The prompts exceed"),
    ],
)
def test_bad_input_exits_2_with_the_cause(task, flags, cause, capsys):
    given = {"trace": "vllm.json"} if task == "locality" else {"model": "."}
    with pytest.raises(SystemExit) as ended:
        getattr(experts, task)(Context(), **given | flags)
    assert ended.value.code == 2
    assert cause in capsys.readouterr().err
