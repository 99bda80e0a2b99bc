"""What is read ahead of a server's start, and where the reading stops."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import launched
import pytest
from cli import ROOT
from shards import shard

from sublet_node import system
from sublet_node.serving import probe, validation, warm_up
from sublet_node.weights import stages

SIZE = 1000
LAYERS = [f"model.layers.{number}.mlp.weight" for number in range(7)]
SHARED = ["model.embed_tokens.weight", "vision_tower.encoder.layers.0.weight"]


@pytest.fixture
def wanted(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "free_ram", lambda: 1 << 50)
    monkeypatch.setattr(system, "available_ram", lambda: 1 << 50)
    (tmp_path / "config.json").write_text(json.dumps({"text_config": {"num_hidden_layers": 7}}))
    (tmp_path / "model.safetensors").write_bytes(shard(SHARED[0], *LAYERS, SHARED[1], size=SIZE))
    for name in ("runtimes", "cache", "prefix"):
        (tmp_path / name).mkdir()
    weights = {"/model": {"path": str(tmp_path), "names": ["model.safetensors"]}}
    whole = {"own": [0], "count": 1, "split": None}
    return {"script": "", "weights": weights, "stages": whole, "cache": str(tmp_path / "cache")}


def run(wanted, tmp_path, seconds=60):
    return warm_up.run(wanted, str(tmp_path), probe.Place("nobody", str(tmp_path / "prefix")), seconds, None)


@pytest.mark.parametrize(
    ("own", "split", "layers"), [([0], None, 2), ([1], None, 3), ([0, 1], None, 5), ([2], [1, 1, 5], 5)]
)
def test_a_node_reads_its_own_layers_and_what_belongs_to_none(wanted, tmp_path, own, split, layers):
    found = run({**wanted, "stages": {"own": own, "count": 3, "split": split}}, tmp_path)
    assert found["read"] == (tmp_path / "model.safetensors").stat().st_size - (7 - layers) * SIZE


def test_the_spans_are_those_of_the_layers(wanted, tmp_path):
    path = str(tmp_path / "model.safetensors")
    data = os.path.getsize(path) - 9 * SIZE
    assert list(stages.spans(path, {0, 1, 6})) == [
        (path, 0, data + SIZE),
        (path, data + 3 * SIZE, data + 7 * SIZE),
        (path, data + 8 * SIZE, data + 9 * SIZE),
    ]


def test_all_is_read_if_the_layers_are_not_known(wanted, tmp_path):
    (tmp_path / "config.json").write_text("[]")
    found = run({**wanted, "stages": {"own": [0], "count": 3, "split": None}}, tmp_path)
    assert found["read"] == (tmp_path / "model.safetensors").stat().st_size


def test_reading_stops_when_the_free_ram_has_gone(wanted, tmp_path, monkeypatch):
    free = iter([1 << 50] * 3)
    monkeypatch.setattr(warm_up, "BLOCK", SIZE)
    monkeypatch.setattr(system, "free_ram", lambda: next(free, warm_up.SPARE_BYTES))
    found = run(wanted, tmp_path)
    assert (found["read"], found["cut_short"]) == (3 * SIZE, "no more RAM is free")


def test_reading_stops_when_its_time_is_up(wanted, tmp_path):
    found = run(wanted, tmp_path, seconds=0)
    assert (found["read"], "residents_read_ahead" in found["cut_short"]) == (0, True)


def test_the_engine_is_run_only_while_its_cache_is_empty_and_root_reads_only_the_runtime(wanted, tmp_path, monkeypatch):
    (module := tmp_path / "prefix/module.pyc").write_bytes(bytes(77))
    runs = []

    def engine(*_):
        runs.append((tmp_path / "cache/filled").touch())
        return {"files": [str(module), f"{tmp_path}/prefix/../config.json", f"{tmp_path}/prefix/gone"]}

    monkeypatch.setattr(validation, "run", engine)
    wanted |= {"script": "import it", "weights": {}}
    assert ([run(wanted, tmp_path)["read"] for _ in range(2)], len(runs)) == ([77, 77], 1)
    assert (run({**wanted, "commands": [["--another-flag"]]}, tmp_path)["read"], len(runs)) == (77, 1)
    (tmp_path / "cache/filled").unlink()
    assert (run(wanted, tmp_path)["read"], len(runs)) == (77, 2)


def test_no_engine_is_imported_on_a_node_that_is_short_of_ram(wanted, tmp_path, monkeypatch):
    monkeypatch.setattr(system, "available_ram", lambda: 1 << 30)
    monkeypatch.setattr(validation, "run", lambda *_: pytest.fail("it was run"))
    assert run({**wanted, "script": "import it"}, tmp_path)["may_import"] is False


def test_each_node_is_told_its_stages():
    path = ROOT / "trials/lab.yml"
    fleet = launched.prepared(path, {"head": [0, 1], "other": [0], "spare": []})
    assert [launched.given(path, fleet, name)["stages"]["own"] for name in fleet.nodes] == [[0, 1], [2], []]


PYTHON = f"#!{sys.executable}\nimport slow, sys\nprint(sys.argv[1], __name__)\n"


@pytest.mark.parametrize(
    ("program", "modules", "before", "after"),
    [
        (PYTHON, "json,slow", ["imported\n"], "a b __main__\n"),
        (PYTHON, "slow,missing", ["imported\n"], "imported\na b __main__\n"),
        ('#!/bin/sh\necho "$1" from sh\n', "slow", [], "a b from sh\n"),
    ],
    ids=["python", "an import fails", "a wrapper"],
)
def test_a_held_program_makes_its_imports_and_goes_no_further(tmp_path, program, modules, before, after):
    (tmp_path / "slow.py").write_text("print('imported', flush=True)")
    (tmp_path / "engine").write_text(program)
    (tmp_path / "engine").chmod(0o755)
    (gate := Path(tmp_path, "gate")).write_text("waiting")
    argv = [sys.executable, ROOT / "roles/model_server/files/hold.py", gate, modules, "engine", "a b"]
    with subprocess.Popen(argv, env={"PATH": str(tmp_path)}, stdout=subprocess.PIPE, text=True) as held:
        try:
            assert [held.stdout.readline() for _ in range(len(before) + 1)] == [*before, "waiting\n"]
            time.sleep(0.3)
            assert held.poll() is None
        finally:
            gate.unlink()
        assert held.stdout.read() == after
