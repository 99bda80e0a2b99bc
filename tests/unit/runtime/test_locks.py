import re

import pytest
from cli import ROOT
from stand_ins import refused

from sublet import trial
from sublet.runtime import lock

SHIPPED = ["lab", "qwen3.5-397b"]


def runtime_of(name):
    return trial.load(ROOT / f"trials/{name}.yml").runtime


def versions(name, gpu):
    return {each.name: each.version for each in lock.obtain(runtime_of(name), "x86_64").for_node(gpu)}


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_lock_holds_its_trials_releases(name):
    runtime, found = runtime_of(name), versions(name, gpu=True)
    assert (found["python"], found["ray"], found["vllm"]) == (runtime.python, runtime.ray, runtime.vllm)


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_lock_names_files_by_hash_and_no_host(name):
    runtime = runtime_of(name)
    assert "/" not in runtime.lock.read_text()
    assert all(re.fullmatch("[0-9a-f]{64}", each.sha256) for each in lock.obtain(runtime, "x86_64").packages)


@pytest.mark.parametrize("name", SHIPPED)
def test_cpu_node_gets_ray_but_no_vllm(name):
    found = versions(name, gpu=False)
    assert {"python", "ray", "uv"} <= set(found)
    assert not [each for each in found if each in ("vllm", "torch", "pytorch") or each.startswith("nvidia")]


def test_reference_lock_is_the_cuda_set():
    found = versions("qwen3.5-397b", gpu=True)
    assert found["torch"] == "2.10.0"
    assert {"nvidia-nccl-cu12", "nvidia-cublas-cu12", "cupy-cuda12x", "triton"} <= set(found)


def test_lock_for_other_settings_is_refused():
    with refused("bad-trial", "other runtime settings", "invoke trial.lock"):
        lock.obtain(runtime_of("lab").model_copy(update={"vllm": "0.20.0"}), "x86_64")


def test_lock_for_another_machine_is_refused():
    with refused("bad-trial", "is for x86_64", "--machine aarch64"):
        lock.obtain(runtime_of("lab"), "aarch64")


@pytest.mark.parametrize("content", [None, "", '{"format": 2}'])
def test_missing_or_damaged_lock_is_refused(tmp_path, content):
    path = tmp_path / "lock.json"
    if content is not None:
        path.write_text(content)
    with refused("bad-trial", str(path)):
        lock.obtain(runtime_of("lab").model_copy(update={"lock": path}), "x86_64")


def test_writing_a_lock_gives_the_shipped_bytes(tmp_path):
    runtime = runtime_of("lab")
    lock.obtain(runtime, "x86_64").write(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == runtime.lock.read_bytes()
