"""What the serving user can and cannot make root do."""

import json
import os
import pwd
import sys
from pathlib import Path

import pytest
from patch_sources import NEEDED, PATCH, install
from stand_ins import record

from sublet_node import system
from sublet_node.ledger import undo
from sublet_node.machine import trust
from sublet_node.serving import patching

TAG = sys.implementation.cache_tag


@pytest.fixture
def store(tmp_path, monkeypatch):
    """For a serving user who owns nothing, and may write wherever the mode is loose."""
    monkeypatch.setattr(system, "as_user", lambda _: {"user": None})
    monkeypatch.setattr(system, "account", lambda name: pwd.struct_passwd((name, "", 54321, 54321, "", "", "")))
    (folder := tmp_path / "data/store").mkdir(parents=True)
    for each in (folder, folder.parent):
        each.chmod(0o755)
    return folder


def ways_in(archive):
    return [each.message for each in trust.of_archive({"user": "vllm", "archive": str(archive)})]


@pytest.mark.parametrize(("mode", "is_open"), [(0o755, False), (0o775, True), (0o777, True), (0o1777, False)])
def test_a_folder_on_the_way_must_not_be_the_serving_users_to_change(store, tmp_path, mode, is_open):
    store.parent.chmod(mode)
    (tmp_path / "link").symlink_to(store)
    for path in (store, store / "not made yet", tmp_path / "link"):
        assert ways_in(path) == [f"vllm can change {store.parent}, and so the archived weights"] * is_open


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_its_own_folder_is_its_to_change_whatever_the_mode(store):
    os.chown(store.parent, 54321, -1)
    assert ways_in(store) == [f"vllm can change {store.parent}, and so the archived weights"]


def test_the_store_the_ledger_roots_python_and_docker_are_obstacles(store, sandbox, monkeypatch):
    monkeypatch.setattr(system, "as_user", lambda _: {"user": 54321, "extra_groups": [7]})
    monkeypatch.setattr(system, "run", lambda *_, run=system.run, **__: run(["test", "1"]))
    monkeypatch.setattr(system, "group_id", {"docker": 7}.get)
    monkeypatch.setattr(sys, "executable", str(store / "python"))
    for folder in (store, sandbox):
        folder.chmod(0o777)
    host = {"user": "vllm", "store": str(store), "residents": []}
    found = [each.message.rpartition("so ")[2] for each in trust.findings(host)]
    assert found == [
        "could become root",
        "the ledger",
        "the Python that root runs",
        "the installers that root runs in the store",
    ]


@pytest.mark.parametrize(
    ("declared", "is_open"),
    [
        ({"start": "cd /&&{0}/run;true"}, True),
        ({"stop": "sh '{0}/a b.sh' stop"}, True),
        ({"running": ["python3", "{0}/a b.sh"]}, True),
        ({"start": "{0}/run", "user": "ada"}, False),
        ({"check": {"command": "{0}/run"}, "user": "ada"}, True),
        ({"start": "/bin/true >> {0}/log 2> /dev/null"}, False),
        ({"start": "echo it's"}, False),
    ],
)
def test_root_runs_no_residents_script_that_the_serving_user_can_change(store, tmp_path, declared, is_open):
    (theirs := tmp_path / "theirs").mkdir()
    theirs.chmod(0o777)
    for name, mode in (("run", 0o755), ("a b.sh", 0o644), ("log", 0o644)):
        (theirs / name).touch(mode)
    resident = json.loads(json.dumps({"name": "web", **declared}).replace("{0}", str(theirs)))
    found = trust.findings({"user": "vllm", "store": str(store), "residents": [resident]})
    said = f"vllm can change {theirs}, and so a command that root runs for web"
    assert [each.message for each in found if "web" in each.message] == [said] * is_open


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "as_user", lambda _: {})
    (tmp_path / "roots").mkdir()
    return install(tmp_path, NEEDED)


def plan(source, tag=TAG):
    return patching.plan(PATCH, str(source.parents[2]), tag, "vllm")


def test_no_bytecode_is_recorded_beyond_the_patched_files_own_folder(source, tmp_path):
    assert plan(source, "x/../../../../../roots/any")["method"] == "hook"
    (source.parent / "__pycache__").symlink_to(tmp_path / "roots")
    assert plan(source)["method"] == "hook"


def test_a_link_made_between_the_plan_and_its_recording_steers_no_undo(loan, source, tmp_path):
    entries = plan(source)["entries"]
    (source.parent / "__pycache__").symlink_to(tmp_path / "roots")
    record(*entries)
    (theirs := tmp_path / "roots" / Path(entries[0]["name"]).name).write_text("root's")
    undo.undo(["files"])
    assert theirs.read_text() == "root's"
