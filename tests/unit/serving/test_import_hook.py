import json
import os
import py_compile
import shutil
import subprocess
import sys

import pytest
from cli import ROOT
from patch_sources import APPLIED, CALLER, NEEDED, PATCH, REWORDED, install


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


@pytest.fixture
def call(tmp_path, site):
    hook = tmp_path / "hook"
    hook.mkdir()
    shutil.copy(ROOT / "roles/vllm_patch/files/sitecustomize.py", hook)
    (hook / "patch.json").write_text(json.dumps(PATCH))

    def run(flag):
        variables = {"PYTHONPATH": f"{hook}{os.pathsep}{site}", **({PATCH["flag"]: flag} if flag else {})}
        return subprocess.run(
            [sys.executable, "-c", CALLER], cwd=tmp_path, env=variables, capture_output=True, text=True
        )

    return run


def test_hook_patches_in_memory_and_writes_no_bytecode(call, site):
    path = install(site, NEEDED)
    done = call("1")
    assert done.stdout == "passed\n"
    assert f"patched {PATCH['module']}" in done.stderr
    assert path.read_text() == NEEDED
    assert not list(site.rglob("gpu_model_runner*.pyc"))


@pytest.mark.parametrize("flag", [None, "0"])
def test_hook_is_idle_without_the_flag(call, site, flag):
    install(site, NEEDED)
    done = call(flag)
    assert "AssertionError: Cannot re-initialize" in done.stderr
    assert "sublet:" not in done.stderr


def test_owners_bytecode_is_neither_used_nor_changed(call, site):
    py_compile.compile(install(site, NEEDED))
    [cached] = site.rglob("*.pyc")
    before = cached.read_bytes()
    assert call("1").stdout == "passed\n"
    assert cached.read_bytes() == before


def test_file_that_is_patched_already_still_loads(call, site):
    install(site, APPLIED)
    assert call("1").stdout == "passed\n"


def test_unknown_source_fails_the_import(call, site):
    install(site, REWORDED)
    assert "is not source that offload-hybrid-kv knows" in call("1").stderr


def test_hidden_sitecustomize_still_runs(call, site):
    install(site, NEEDED)
    (site / "sitecustomize.py").write_text("print('theirs')\n")
    assert call("1").stdout == "theirs\npassed\n"
