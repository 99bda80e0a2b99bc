"""A trial that chooses one of vLLM's direct-I/O loaders."""

import json
import sys

import pytest
from cli import ROOT, run
from stand_ins import refused

from sublet import trial
from sublet.runtime import lock

REFERENCE = trial.load(ROOT / "trials/qwen3.5-397b.yml").model_dump(mode="json")


def choosing(loader, smoke=None, packages=()):
    changes = {
        "serve": {"load_format": loader},
        "smoke": smoke and {"serve": {"load-format": smoke}},
        "runtime": REFERENCE["runtime"] | {"packages": packages},
    }
    return trial.Trial.model_validate(REFERENCE | changes)


@pytest.mark.parametrize(
    ("loader", "smoke", "given", "packages"),
    [
        ("safetensors", None, [], []),
        ("instanttensor", None, ["scipy"], ["scipy", "instanttensor"]),
        ("InstantTensor", "fastsafetensors", [], ["fastsafetensors", "instanttensor"]),
        ("fastsafetensors", None, ["FastSafetensors>=0.5"], ["FastSafetensors>=0.5"]),
    ],
)
def test_the_runtime_gets_the_loaders_package_once(loader, smoke, given, packages):
    chosen = choosing(loader, smoke, given)
    assert chosen.runtime.packages == packages
    assert trial.Trial.model_validate(chosen.model_dump(mode="json")) == chosen


def test_a_lock_without_the_loader_is_refused():
    with refused("bad-trial", "other runtime settings", "invoke trial.lock"):
        lock.obtain(choosing("instanttensor").runtime, "x86_64")


def test_an_existing_environment_is_asked_for_the_chosen_loader(tmp_path):
    asked = choosing("instanttensor", packages=["scipy"]).runtime.decisive()
    assert asked == ["ray", "vllm", "torch", "instanttensor"]
    (tmp_path / "instanttensor.py").touch()
    (tmp_path / "instanttensor-0.1.8.dist-info").mkdir()
    (tmp_path / "instanttensor-0.1.8.dist-info/METADATA").write_text("Name: instanttensor\nVersion: 0.1.8\n")
    describe = ROOT / "roles/python_runtime/files/describe.py"
    found = json.loads(run(sys.executable, describe, json.dumps(asked), PYTHONPATH=str(tmp_path)).stdout)
    assert found["versions"]["instanttensor"] == "0.1.8"
