"""`invoke trial.report`, from a run directory alone."""

import shutil
from pathlib import Path

import made_run
import pytest
from cli import invoke, invoke_json
from made_run import MARKUP, START
from stand_ins import refused

from sublet import paths
from sublet.loan import failure
from sublet.loan.steps import STEPS
from sublet.measure import runs
from sublet.playing.runner import Run
from sublet.report import writing
from sublet_node.findings import Finding


def report(*folders):
    return Path(writing.write(folders, folders[0])[0]["markdown"]).read_text()


def test_the_latest_run_is_reported_with_every_part():
    made_run.write(paths.runs() / "20270101-early", sent=[])
    folder = made_run.write(paths.runs() / "20270102-late")
    *table, last = invoke("trial.report").stdout.splitlines()
    assert last == f"Report: {folder}/report.html"
    assert table[-1].split()[:10] == ["4", "at", "once,", "2", "passes", "64", "+", "100", "20.00", "0.0%"]
    text = (folder / "report.md").read_text()
    for said in (
        "| One stream, cold | 64 + 100 | 2.00 | n/a | 2.00 | 25.000 s |",
        "| node-a (head) | Big GPU | fab0, n/a | 64 | 512.0 GiB |",
        "| node-b | 3.12.3 | n/a | 0.19.1 | n/a |",
        "exec vllm serve /model",
        "| node-a GPU 0 | *60.0 GiB* | *64.0 GiB* | *88.0 GiB* | 88.0 GiB |",
        "| node-a | stt | back | 1 | 12 min 34 s |",
        "no residue on node-a.",
        "| node-b | Residue | a line | root's | 64",
        "## Likely bottleneck (inferred)",
        "## Ceilings for one stream (estimated)",
        "## The reference trial (published)",
        "## Not measured",
        "](report-chart-1.svg)",
    ):
        assert said in text
    assert "no GPU" not in text
    assert (folder / "report-chart-1.svg").read_text().startswith("<?xml")


def test_a_lab_run_says_that_it_had_no_gpu(tmp_path):
    assert "it had no GPU" in report(made_run.write(tmp_path / "run", head_gpu="Lab stand-in GPU"))


def test_markdown_shows_markup_as_text(tmp_path):
    text = report(made_run.write(tmp_path / "run", text=MARKUP))
    assert f"````\n{MARKUP}\n````" in text
    assert r"\<script\>document.title='run'\</script\> \| \`\`\` \[a\](b)" in text


def test_a_run_from_before_any_measuring_and_one_cut_short_are_reported(tmp_path):
    folder = made_run.write(tmp_path / "run")
    with (folder / "node-b/telemetry.jsonl").open("a") as file:
        file.write('{"format": 1, "ki')
    assert "Damaged, and left out: 1 of the lines of node-b/telemetry.jsonl." in report(folder)
    for file in folder.glob("*/*"):
        if file.name != "settings.json":
            file.unlink()
    text = report(folder)
    assert "No request was timed." in text
    assert "Not known for node-a, node-b" in text


def test_a_benchmark_whose_requests_all_failed_has_errors_and_no_figures(tmp_path):
    failed = made_run.request("warm", error="it died") | {"first_token": None, "gaps": [], "output_tokens": None}
    text = report(made_run.write(tmp_path / "run", sent=[failed]))
    assert "| One stream, warm | n/a + n/a | n/a |" in text
    assert "Error: it died" in text
    assert "No cold figure" in text
    assert "cut short, after 0 of its passes" in text


@pytest.mark.parametrize(("seconds", "is_usable"), [(14, True), (25, False)])
def test_passes_that_disagree_are_not_usable(tmp_path, seconds, is_usable):
    sent = [made_run.request("load", 1, 0, 20, 10), made_run.request("load", 2, 0, 50, seconds)]
    assert ("not usable: the fastest pass was 150% faster" in report(made_run.write(tmp_path, sent))) != is_usable


@pytest.mark.parametrize(
    ("pauses", "said"),
    [
        ([(0, 60, "done"), (1, 70, "done"), (100, 130, "done")], "back | 2 | 1 min 40 s"),
        ([(0, None, "open")], "still down when last seen | n/a"),
        ([(0, None, "failed")], "DID NOT COME BACK | n/a"),
    ],
)
def test_a_residents_time_down(tmp_path, pauses, said):
    listed = [{"resident": "stt", "since": START + a, "until": b and START + b, "status": s} for a, b, s in pauses]
    assert f"| stt | {said}" in report(made_run.write(tmp_path / "run", sent=[], pauses=listed))


def test_runs_side_by_side(tmp_path):
    first = made_run.write(tmp_path / "a")
    faster = made_run.write(tmp_path / "b", made_run.requests(seconds=16), serve={"cpu-offload-gb": 48})
    alike = made_run.write(tmp_path / "c", made_run.requests(seconds=19.9), head_gpu="Lab stand-in GPU")
    shown = invoke_json("trial.report", "--run", first, "--run", faster, "--run", alike, "--out", tmp_path / "out")
    text = (tmp_path / "out/comparison.md").read_text()
    assert [each["results"]["load"]["total"] for each in shown["benchmarks"]][:2] == [20, 25]
    assert "| Against the first |  | +25.0% | +0.5%, a tie |" in text
    assert "| Ran on | GPUs | GPUs | the lab, with no GPU |" in text
    assert "| cpu-offload-gb | 64 | 48 | 64 |" in text
    assert "| max-model-len |" not in text


def test_what_cannot_be_reported_is_refused_by_name(tmp_path):
    with refused("bad-argument", "has no run"):
        runs.find(None)
    with refused("bad-argument", "is not a run directory"):
        runs.find(str(tmp_path))
    folder = made_run.write(tmp_path / "run", sent=[])
    with refused("bad-argument", "cannot be written"):
        writing.write([folder], folder / "node-a/loan.json")
    newer = shutil.copytree(folder, tmp_path / "newer")
    made_run.append(newer / "node-a/requests.jsonl", [{"format": 2}])
    with refused("bad-argument", "requests.jsonl has format 2"):
        report(newer)
    (folder / "node-a/loan.json").write_text("{")
    with refused("bad-argument", "loan.json cannot be read"):
        report(folder)


def test_a_failed_runs_report_begins_with_why_until_a_server_has_started():
    folder = made_run.write(paths.runs() / "20270101-failed", sent=[])
    loaded = {"name": "big", "settings": made_run.TRIAL, "loan": {"id": folder.name}}
    run = Run({"node-a": {"sublet_trial": loaded}}, [Finding("gpu-short", "CUDA out of memory", "Offload.", "node-b")])
    failure.note(run, list(STEPS), "stage")
    assert "Why" not in report(folder)
    failure.note(run, list(STEPS), "serve")
    heading, cause, fix = [line for line in report(folder).splitlines() if line][1:4]
    assert heading == "## Why trial big failed in step serve"
    assert "node-b: CUDA out of memory" in cause and fix.startswith("Fix: Offload. See runbooks/failures/gpu-short.md")
    failure.note(Run(run.results), ["serve"], "serve")
    assert "Why" not in report(folder)


@pytest.mark.parametrize(("last", "is_failure"), [("EngineDeadError", True), ("INFO 200 OK", False)])
def test_a_server_that_died_later_is_explained_from_its_log(last, is_failure):
    folder = made_run.write(paths.runs() / "20270101-died")
    (folder / "node-a/serve.log").write_text(f"Application startup complete\nKeyError: 'rope'\n{last}\n")
    assert ("Why trial big lost its server" in report(folder) and "KeyError" in report(folder)[:200]) == is_failure
