"""Asking the engine first: what it is shown, what is remembered, and what its answers mean."""

import base64
import json
import sys
from pathlib import Path

import launched
import pytest
from cli import lab_trial

from sublet.engines.vllm import ENGINE
from sublet.launch import validation as asking
from sublet_node import layout, system
from sublet_node.serving import probe, validation

READS = """
import json, sys
[[model, template]] = json.loads(sys.argv[1])
said = [open(f"{model}/config.json").read(), open(template).read(), template]
print(json.dumps({"errors": said[: int(open(f"{model}/errors").read())], "unasked": []}))
"""


@pytest.fixture
def ask(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "as_user", lambda _: dict.fromkeys(("user", "group")))
    monkeypatch.setattr(probe.os, "chown", lambda *_: None)
    for folder in ("weights", "checkpoints", "runtimes"):
        (tmp_path / folder).mkdir()
    (tmp_path / "weights/config.json").write_text("the config")
    (tmp_path / "checkpoints/key.json").write_text(json.dumps({"format": 1, "path": str(tmp_path / "weights")}))

    def answer(errors, script=READS, key="key", text=b"the template", commands=None):
        (tmp_path / "weights/errors").write_text(str(errors))
        model, template = f"{layout.RUN}/model", f"{layout.RUN}/chat-template/t.jinja"
        wanted = {"script": script, "commands": commands or [[model, template]], "diffs": "", "paths": {}}
        wanted |= {"links": {model: key}, "files": {template: base64.b64encode(text).decode()}}
        return validation.ask(wanted, str(tmp_path), probe.Place("sublet", sys.prefix, {"PYTHONPATH": str(tmp_path)}))

    return answer


def test_the_engine_sees_the_staged_weights_and_the_trials_files_under_their_usual_names(ask):
    assert ask(3)["errors"] == ["the config", "the template", f"{layout.RUN}/chat-template/t.jinja"]
    assert ask(3, key="not-staged") == {}


def test_only_a_pass_is_remembered_and_only_for_the_same_question(ask):
    assert [ask(each)["errors"] for each in (1, 0, 1)] == [["the config"], [], []]
    assert ask(1, text=b"another template")["errors"] == ["the config"]


@pytest.mark.parametrize(
    ("source", "key"),
    [
        ("", "unasked"),
        ("raise RuntimeError('CUDA error: out of memory')", "unasked"),
        ("raise ImportError('undefined symbol: _ZN3c10')", "errors"),
    ],
    ids=["another interface", "no room beside the residents", "a broken build"],
)
def test_a_check_that_could_not_be_made_refuses_nothing(ask, tmp_path, source, key):
    Path(tmp_path, "vllm.py").write_text(source)
    report = ask(0, ENGINE.validator, commands=[["vllm", "serve"]])
    assert [name for name, said in report.items() if said] == [key]
    [finding] = asking.findings(report, {"settings": {"engine": "vllm"}})
    assert (finding.id, finding.stops) == ("engine-refused", key == "errors")


def test_the_head_is_asked_and_other_gpu_nodes_only_look_for_folders_that_are_not_staged(tmp_path):
    def asked(node, **changes):
        fleet = launched.prepared(path := lab_trial(tmp_path, **changes))
        arguments = asking.arguments(fleet.nodes[node].host, launched.given(path, fleet, node))
        return arguments and (bool(arguments["runtime"]), json.loads(arguments["packed"])["paths"])

    lora = {"lora-modules": ["mine=/only/on/nodes"]}
    assert [asked("node-a"), asked("node-b"), asked("node-a", waive=["engine-refused"])] == [(True, {}), None, None]
    assert asked("node-b", serve=lora) == (False, {"/only/on/nodes": "lora-modules"})
