import json
from pathlib import Path

import pytest
from stand_ins import refused

from sublet.engines.vllm import log_lines
from sublet_node import layout, system
from sublet_node.serving import progress, server

ASSERTION = "ERROR AssertionError: Cannot re-initialize the input batch"
GENERIC = "RuntimeError: Engine core initialization failed."


@pytest.fixture
def served(web, systemd, tmp_path, monkeypatch):
    """A server that is still loading."""
    systemd.add(layout.SERVER_UNIT)
    monkeypatch.setattr(system, "seconds_active", lambda _: 100)
    monkeypatch.setattr(server.time, "sleep", lambda _: None)
    (tmp_path / "log").write_text("Loading shards: 40% Completed\n")
    endpoint = {
        "host": "127.0.0.1",
        "port": web.server_port,
        "model": "tiny",
        "has_key": False,
        "known_answer": {"prompt": "The capital of France is", "expect": "Paris"},
        "fatal_lines": log_lines.FATAL_LINES,
        "known_causes": log_lines.KNOWN_CAUSES,
        "log": str(tmp_path / "log"),
    }
    Path(layout.RUN).mkdir(parents=True)
    Path(layout.ENDPOINT).write_text(json.dumps(endpoint))
    return server.endpoint()


def test_nothing_started():
    assert server.state() == {"state": "stopped"}
    with refused("step-missing", "trial.bringup"):
        server.endpoint()


def test_loading_server_reports_progress(served):
    assert server.wait(served, 0, 3600) == {"answer": None, "progress": "loading the weights, 40%"}
    assert server.state() == {"state": "starting"}


def test_ready_on_the_known_answer_asked_with_the_key(served, web):
    web.serve_model(" PARIS.")
    Path(layout.API_KEY).write_text("hunter2\n")
    assert server.wait(served | {"has_key": True}, 0, 3600) == {"answer": " PARIS.", "health": f"{web.url}/health"}
    assert web.requests[-1].headers["Authorization"] == "Bearer hunter2"
    assert server.state() == {"state": "serving", "answer": " PARIS.", "health": f"{web.url}/health"}


@pytest.mark.parametrize(("words", "asked"), [([" Paris", "."], [2]), ([" the", " city", " of", " Paris"], [2, 16])])
def test_the_known_answer_takes_more_tokens_only_if_it_needs_them(served, monkeypatch, words, asked):
    lengths = []
    monkeypatch.setattr(server, "ask", lambda _, __, most, *___: lengths.append(most) or "".join(words[:most]))
    assert (server.known_answer(served), lengths) == ("".join(words), asked)


def test_wrong_answer_is_refused(served, web):
    web.serve_model("!!!!")
    with refused("wrong-answer", "'!!!!'", "'Paris'"):
        server.wait(served, 0, 3600)


def test_dead_unit_fails_with_its_last_line(served, systemd):
    systemd.add(layout.SERVER_UNIT, "failed")
    with refused("server-failed", "The server died: Loading shards"):
        server.wait(served, 0, 3600)


def test_dead_engine_fails_while_its_unit_still_runs(served):
    Path(served["log"]).write_text(f"{ASSERTION}\n{GENERIC}\n")
    with refused("offload-assertion", "trial.patch"):
        server.wait(served, 0, 3600)


def test_earlier_attempts_failure_is_not_this_ones(served):
    Path(served["log"]).write_text(f"{GENERIC}\n{layout.START_MARK}\n")
    assert server.wait(served, 0, 3600) == {"answer": None, "progress": "starting"}


def test_server_that_never_listens_is_given_up(served):
    with refused("server-failed", "within 60 s", "start_timeout"):
        server.wait(served, 0, 60)


def test_server_that_hangs_in_nccl_is_not_told_to_wait_longer(served):
    Path(served["log"]).write_text("INFO 04-29 09:00:00 [pynccl.py:112] vLLM is using nccl==2.27.5\n")
    with refused("fabric-collective", "within 60 s", "NCCL_P2P_DISABLE"):
        server.wait(served | {"stalls": log_lines.STALLS}, 0, 60)


def test_healthy_endpoint_that_cannot_complete_has_failed(served, web):
    web.pages.update({"/health": b"", "/v1/completions": 500})
    with refused("server-failed", "listens but does not answer"):
        server.wait(served, 0, 3600)
    assert server.state()["state"] == "failed"


@pytest.mark.parametrize(("waited", "is_fatal"), [(10, False), (30, False), (70, True), (151, True)])
def test_a_placement_is_waited_for_a_minute(served, waited, is_fatal):
    Path(served["log"]).write_text(
        f"INFO [a.py:1] Waiting for creating a placement group of specs for {waited} seconds."
    )
    assert server.state().get("cause", {}).get("id") == ("placement-failed" if is_fatal else None)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("INFO [core.py:105] Initializing a V1 LLM engine (v0.19.1) with config: 90%", "starting the workers"),
        ("Loading safetensors checkpoint shards:  40% Completed | 2/5 [00:02<00:03]", "loading the weights, 40%"),
        ("INFO [gpu_model_runner.py:4820] Model loading took 14.99 GiB memory and 4 seconds", "measuring memory"),
        ("Capturing CUDA graphs (decode, FULL):  57%|#####     | 20/35", "capturing CUDA graphs, 57%"),
    ],
)
def test_progress_is_the_phase_and_never_a_warning(line, said):
    assert progress.of(["Starting to load model", line, "WARNING Failed to import from vllm._C"]) == said
