"""A lock against a node's C library and GPUs, and an existing environment against its own commands."""

import json
import platform
import subprocess
import sys
import venv
from types import SimpleNamespace

import pytest
from cli import ROOT

from sublet import trial
from sublet.launch import preflight
from sublet.launch.fleet import Fleet, Node
from sublet.runtime import lock, resolve, suitability
from sublet_node.machine import preflight as of_node


def shipped(name):
    return lock.Lock.model_validate_json((ROOT / f"trials/locks/{name}.json").read_bytes())


def said(locked, gpu=True, glibc="2.39"):
    return [f"{each.id}: {each.message}. {each.fix}" for each in suitability.findings(locked, gpu, glibc)]


@pytest.mark.parametrize("name", ["lab", "qwen3.5-397b", "qwen3.5-397b-current"])
def test_rhel_9_fits_a_lock_whose_wheels_accept_it(name):
    assert said(shipped(name), glibc="2.34") == []
    [refusal] = said(shipped(name), glibc="2.31")
    assert "is glibc 2.31, and cryptography" in refusal
    assert "needs glibc 2.34" in refusal


def test_only_the_packages_that_a_node_gets_count():
    locked = shipped("qwen3.5-397b-kt")
    assert "needs glibc 2.35" in said(locked, glibc="2.34")[0]
    assert said(locked, gpu=False, glibc="2.34") == []


def test_a_conda_package_that_needs_more_is_locked_with_that(tmp_path):
    record = SimpleNamespace(subdir="linux-64", name=SimpleNamespace(normalized="new"), version="1", size=1, sha256=b"")
    record.file_name, record.depends = "new-1-0.conda", ["libgcc >=14", "__glibc >=2.35,<3.0.a0"]
    (locked := shipped("lab")).packages.append(resolve._from_conda(record))
    locked.write(tmp_path / "lock.json")
    assert (
        "new 1 in the lock"
        in said(lock.Lock.model_validate_json((tmp_path / "lock.json").read_text()), True, "2.34")[0]
    )


def test_of_two_wheels_the_one_that_fits_rhel_9_is_locked():
    wheels = [{"name": f"a-1-cp312-cp312-manylinux_2_{n}_x86_64.whl", "hashes": {"sha256": ""}} for n in (35, 28)]
    project, runtime = {"name": "a", "version": "1", "wheels": wheels}, SimpleNamespace(python="3.12.3")
    assert resolve._best_wheel(project, runtime, "x86_64").oldest_glibc() == (2, 28)


@pytest.mark.parametrize(
    ("libc", "systemd", "cause"),
    [(("glibc", "2.34"), 252, None), (("glibc", "2.28"), 239, "systemd is 239"), (("", ""), 252, "C library")],
)
def test_the_node_itself_refuses_only_what_no_lock_fits(monkeypatch, program, libc, systemd, cause):
    monkeypatch.setattr(platform, "libc_ver", lambda: libc)
    monkeypatch.setattr("os.path.isdir", lambda _: True)
    program("systemd-run", f"echo 'systemd {systemd} ({systemd}-1.el9)'")
    assert [cause in each.message for each in of_node._system()] == [True] * bool(cause)


@pytest.mark.parametrize(("environment", "found"), [(None, [("old", "unsupported-node")]), ("/opt/own", [])])
def test_preflight_judges_the_lock_where_it_will_be_installed(environment, found):
    facts, host = {"machine": "x86_64", "runtimes": {}}, {"environment": environment, "gpus": [0], "is_head": False}
    checked = {"old": {"glibc": "2.31", "unjudged_findings": []}, "rhel": {"glibc": "2.34", "unjudged_findings": []}}
    fleet = Fleet({name: Node(name, host, facts) for name in checked})
    findings = preflight._runtimes(fleet, trial.load(ROOT / "trials/qwen3.5-397b.yml"), checked)
    assert [(each.node, each.id) for each in findings] == found


@pytest.mark.parametrize(
    ("machine", "file", "asked", "advice"),
    [
        ("aarch64", "torch-2.10.0-cp312-cp312-manylinux_2_28_aarch64.whl", {}, "vllm 0.20.2"),
        ("aarch64", "torch-2.11.0-cp312-cp312-manylinux_2_28_aarch64.whl", {}, None),
        ("aarch64", "torch-2.10.0+cu130-cp312-cp312-manylinux_2_28_aarch64.whl", {}, None),
        ("x86_64", "torch-2.10.0-cp312-cp312-manylinux_2_28_x86_64.whl", {}, None),
        ("x86_64", "torch-2.10.0+cpu-cp312-cp312-manylinux_2_28_x86_64.whl", {}, "CUDA build"),
        ("x86_64", "pytorch-2.10.0-cpu_mkl_py312.conda", {"conda": ["pytorch"]}, "runtime.conda"),
        ("aarch64", "pytorch-2.10.0-cpu_generic_py312.conda", {"conda": ["pytorch ==2.10.0 cpu_generic*"]}, None),
    ],
)
def test_a_gpu_node_is_refused_a_cpu_torch_that_nobody_asked_for(machine, file, asked, advice):
    name, version, *_ = file.split("-")
    kind = "wheel" if file.endswith(".whl") else "conda"
    torch = lock.Package(kind=kind, name=name, version=version, file=file, size=1, sha256="")
    locked = lock.Lock(wanted=asked, machine=machine, packages=[torch])
    assert ["CPU build" in each and advice in each for each in said(locked)] == [True] * bool(advice)
    assert said(locked, gpu=False) == []


@pytest.fixture
def describe(tmp_path):
    """An environment with Ray and a CPU torch, beside the one that it might have been copied from."""
    for name in ("own", "original"):
        venv.create(tmp_path / name, symlinks=True)
    (tmp_path / "link").symlink_to("own")
    [site] = tmp_path.glob("own/lib/*/site-packages")
    for name in ("ray", "torch"):
        for path, text in {
            f"{name}/__init__.py": "",
            f"{name}-1.dist-info/METADATA": f"Name: {name}\nVersion: 1",
        }.items():
            (site / path).parent.mkdir()
            (site / path).write_text(text)

    def described(start="#!@/own/bin/python", cuda="None", **variables):
        (site / "torch/version.py").write_text(f"cuda: Optional[str] = {cuda}\nhip: Optional[str] = None\n")
        (command := tmp_path / "own/bin/ray").write_text(start.replace("@", str(tmp_path)) + "\nimport ray\n")
        command.chmod(0o755)
        script = (ROOT / "roles/python_runtime/files/describe.py").read_text()
        argv = [tmp_path / "own/bin/python", "-c", script, '["ray", "torch"]']
        done = subprocess.run(argv, env=variables, capture_output=True, text=True)
        return done.stderr or json.loads(done.stdout)["versions"]

    return described


USABLE = {"python": platform.python_version(), "ray": "1", "torch": "1"}
SHELL = "#!/bin/sh\n'''exec' "


@pytest.mark.parametrize(
    "start",
    [
        "#!@/own/bin/python3 -s",
        "#!@/link/bin/python",
        "#!/usr/bin/env python3",
        f'{SHELL}"@/own/bin/python" "$0" "$@"',
        SHELL + '''"$(dirname -- "$(realpath -- "$0")")"/'python' "$0"''',
        "#!/bin/bash",
    ],
)
def test_an_environment_whose_commands_are_its_own_is_usable(describe, start):
    assert describe(start) == USABLE


@pytest.mark.parametrize(
    "start",
    [
        "#!@/original/bin/python",
        "#!@/gone/bin/python",
        "#!@/own/bin/python3.1",
        f"#!{sys.executable}",
        "#!/usr/bin/env -S python3.1 -u",
        f'{SHELL}"@/the original/bin/python" "$0"',
        f"{SHELL}'@/original/bin/python' \"$0\"",
        f'{SHELL}@/original/bin/python "$0"',
    ],
)
def test_a_copy_whose_commands_name_another_python_is_not(describe, start):
    assert "own/bin/ray is run by " in describe(start)


def test_nor_is_one_with_a_cpu_torch_where_cuda_is_needed(describe):
    assert "torch is a CPU build" in describe(SUBLET_NEEDS_CUDA="1")
    assert describe(cuda="'13.0'", SUBLET_NEEDS_CUDA="1") == USABLE
