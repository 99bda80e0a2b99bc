"""The samples' scripts, fingerprints and role variables are what the release made of them. Keys may be added."""

import json
import re

import launched
import pytest
from as_released import assert_keeps
from cli import ROOT

from sublet.engines.vllm import running
from sublet.launch import context
from sublet_node import layout, system

SAMPLES = ("lab", "qwen3.5-397b", "qwen3.5-397b-current", "qwen3.5-397b-kt")
SEARCH_PATH = system.SEARCH_PATH


@pytest.fixture(autouse=True)
def as_on_a_node(monkeypatch):
    for name, value in launched.PLACES.items():
        monkeypatch.setattr(layout, name, value)
    monkeypatch.setattr(context, "operator", lambda: "ada@desk")
    monkeypatch.setattr(system, "SEARCH_PATH", SEARCH_PATH)


def without_log_lines(keys):
    """What is known of an engine's log grows."""
    return {key: value for key, value in keys.items() if key not in ("fatal_lines", "memory_lines")}


def made(sample):
    path = ROOT / f"trials/{sample}.yml"
    fleet = launched.prepared(path)
    given = {node.name: launched.given(path, fleet, node.name) for node in fleet}
    scripts = [
        f"==> {node.name}: {name}\n{text}\n"
        for node in fleet
        for name, text in launched.scripts(given[node.name], node).items()
    ]
    return json.loads(json.dumps(given).replace(str(ROOT), "/ROOT")), "".join(scripts)


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_scripts_are_the_same_to_the_byte_but_for_longer_timeouts(sample):
    scripts = re.sub(rf"export ({'|'.join(running.TIMEOUT_VARIABLES)})=\d+\n", "", made(sample)[1])
    assert scripts == (launched.GOLDEN / f"{sample}.txt").read_text()


@pytest.mark.parametrize("sample", SAMPLES)
def test_roles_are_given_the_same_keys_and_fingerprints(sample):
    released = json.loads((launched.GOLDEN / f"{sample}.json").read_text(), object_hook=without_log_lines)
    assert_keeps(made(sample)[0], released)
