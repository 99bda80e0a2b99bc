"""Timing requests on the head, and the figures made of them. benchmarks/measuring.py checks the times themselves."""

import json
import runpy
import threading
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import pytest
from cli import ROOT, invoke
from made_run import request
from stand_ins import refused

from sublet.measure import clocks, figures, protocol
from sublet_node import client, layout, system
from sublet_node.bench import passes, recording, stream

Server = runpy.run_path(str(ROOT / "tests/lab/on_node/vllm.py"))["Server"]
TOKEN, DONE = {"choices": [{"text": "a"}]}, "[DONE]"


@pytest.fixture
def engine():
    with Server(0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.target = stream.Target(f"http://127.0.0.1:{server.server_port}", "tiny")
        yield server
        server.shutdown()


@pytest.fixture
def served(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(system, "unit", lambda *_: {"InvocationID": "first"})
    monkeypatch.setattr(system, "seconds_active", lambda _: 100)
    monkeypatch.setattr(recording, "_operator_is_gone", bool)
    (tmp_path / "serve.sh").write_text("vllm serve")
    (log := tmp_path / "serve.log").write_text(f"{layout.START_MARK}\nModel loading took 60 GiB\n")
    endpoint = {"host": "127.0.0.1", "port": engine.server_port, "model": "tiny", "has_key": False}
    return endpoint | {"log": str(log), "memory_lines": ["Model loading took"]}


def launch(served):
    folder = Path(served["log"]).parent
    recording.note_launch(served, str(folder / "serve.sh"), {}, 8, 600)
    return recorded(served)


def test_each_launcher_of_the_latest_start_is_recorded_once(served):
    logs, run = Path(layout.LOGS, "1-demo"), Path(layout.RUN)
    for folder in (logs, run):
        folder.mkdir(parents=True)
    for name in ("serve", "serve-2", "serve-3"):
        starts = (f"{layout.START_MARK}\nnoise\n{name} took {size} GiB\n" for size in (9, 4))
        (logs / f"{name}.log").write_text("".join(starts))
    for name in ("serve-2", "serve", "smoke"):
        (run / f"{name}.sh").write_text(f"exec {name}")
    found = recording.launchers("1-demo", ["took"])
    assert found == [
        {"name": n, "script": f"exec {n}", "memory_lines": [f"{n} took 4 GiB"]} for n in ("serve", "serve-2")
    ]
    for _ in range(2):
        recording.note_launchers(served, {"a": found})
    kept = json.loads(Path(served["log"]).with_name("launchers.jsonl").read_text())
    assert kept == {"format": 1, "launch": "first", "nodes": {"a": found}}


def recorded(served):
    file = Path(served["log"]).with_name("requests.jsonl")
    return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []


def streamed(monkeypatch, *chunks):
    """Each line arrives a second after the one before."""
    lines = [b"data: %s\n" % (each if isinstance(each, str) else json.dumps(each)).encode() for each in chunks]
    monkeypatch.setattr(client, "opened", lambda *_: nullcontext(lines))
    monkeypatch.setattr(stream.time, "perf_counter", count().__next__)
    return stream.request(stream.Target("", "tiny"), "prompt", 8)


def test_a_request_has_its_times_and_the_servers_own_counts(monkeypatch):
    usage = {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 7}}
    found = streamed(monkeypatch, TOKEN, TOKEN, TOKEN, usage, DONE)
    assert (found["first_token"], found["gaps"], found["seconds"]) == (1, [1, 1], 3)
    assert (found["prompt_tokens"], found["output_tokens"], found["text"], found["error"]) == (5, 7, "aaa", None)


@pytest.mark.parametrize(
    ("chunks", "error"),
    [
        ([TOKEN, {"error": {"message": "EngineCore died"}}, DONE], "EngineCore died"),
        ([{"object": "error", "message": "no room"}, DONE], "no room"),
        ([TOKEN, {"choices": [{"text": "", "finish_reason": "abort"}]}, DONE], "abort"),
        ([TOKEN], "broke off"),
        ([TOKEN, "<html>"], "<html>"),
        ([DONE], "no token"),
    ],
)
def test_an_error_inside_a_stream_is_an_error(monkeypatch, chunks, error):
    assert error in streamed(monkeypatch, *chunks)["error"]


def test_prompts_have_the_length_asked_for_and_share_no_prefix(engine):
    records = [each for _ in range(2) for each in passes.run(engine.target, 3, 20, 5)]
    assert {(each["prompt_tokens"], each["output_tokens"], len(each["gaps"])) for each in records} == {(20, 5, 4)}
    assert len({tuple(prompt[:16]) for prompt in engine.prompts}) == 6  # a block of vLLM's cache
    with refused("bad-argument", "exceed the context of 2048"):
        passes.run(engine.target, 1, 2000, 49)


def test_only_the_first_request_of_a_start_is_cold(served):
    assert [each["phase"] for each in launch(served)] == ["cold"]
    assert len(launch(served)) == 1
    assert recording.this_launch(served)["memory_lines"] == ["Model loading took 60 GiB"]


def test_a_server_that_has_answered_someone_has_no_cold_figure(served, engine):
    client.complete(engine.target.url, "Anyone there?", 1, "tiny")
    assert launch(served) == []


def test_a_request_beside_ours_spoils_the_cold_figure_and_marks_a_pass(served, engine, monkeypatch):
    def not_alone(*arguments, send=stream.request):
        engine.prompts.append([1, 2, 3])
        return send(*arguments)

    load = {"streams": 1, "prompt_tokens": 8, "output_tokens": 2}
    monkeypatch.setattr(stream, "request", not_alone)
    assert [each["phase"] for each in launch(served)] == ["unproven"]
    assert recording.run_pass(served, {}, load)[0]["shared"] is True


def test_rates_percentiles_and_spread():
    slower = (request(number=2, stream=n, at=20 + n, seconds=24, first_token=3) for n in range(2))
    found = figures.of([request(stream=0), request(stream=1, seconds=20), *slower])["load"]
    assert [each["total"] for each in found["passes"]] == [200 / 20, 200 / 25]
    assert found["passes"][0]["streams"] == [10, 5]
    assert (found["total"], found["spread_pct"]) == (9, 25)
    assert found["first_token"] == {"p50": 2, "p90": 3, "p99": 3}


def test_a_pass_that_lost_a_stream_or_its_counts_has_no_total():
    for spoilt in ({"error": "it died"}, {"output_tokens": None}):
        found = figures.of([request(), request(stream=1, **spoilt)])["load"]
        assert (found["total"], found["stream"]) == (None, 10)
        assert "n/a" in figures.table({"load": found})[1]


def test_a_clock_is_set_by_the_shortest_round_trip(monkeypatch):
    monkeypatch.setattr(clocks.time, "time", iter([0, 4, 10, 11, 20, 20, 30, 33]).__next__)
    assert clocks.compare(iter(["103", "Welcome\n110.5", "", "133"]).__next__) == {"ahead": 100, "within": 0.5}


def test_the_default_protocol_is_the_reference_trials():
    sent = [(phase, load["streams"], load["output_tokens"]) for phase, _, load in protocol.checked({}).schedule()]
    assert sent == [("warm", 1, 128), ("load", 4, 128), ("load", 4, 128)]


def test_bad_settings_are_refused_together_before_a_node_is_touched():
    said = invoke("trial.bench", "--concurrency", "0", "--passes", "two", expect=2).stderr
    assert "concurrency: give 1 or more" in said
    assert "passes: give a whole number, not 'two'" in said
    assert "Inventory" not in said
