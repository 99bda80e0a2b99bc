import py_compile
import re
import subprocess
import sys

import pytest
from patch_sources import APPLIED, CALLER, NEEDED, NOT_NEEDED, PATCH, REWORDED, install
from stand_ins import ids, record, refused

from sublet_node import system
from sublet_node.audit import audit
from sublet_node.ledger import kinds, ledger, undo
from sublet_node.serving import patching


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "as_user", lambda _: {})
    return lambda: patching.plan(PATCH, str(tmp_path / "vllm"), sys.implementation.cache_tag, "sublet")


def call(site, **variables):
    return subprocess.run([sys.executable, "-S", "-c", CALLER], cwd=site, env=variables, capture_output=True, text=True)


def snapshot(site):
    return {p: (p.read_bytes(), p.stat().st_mode, p.stat().st_mtime_ns) for p in site.rglob("gpu_model_runner*")}


@pytest.mark.parametrize(
    ("source", "state"),
    [
        (NEEDED, "needed"),
        (APPLIED, "applied"),
        (NOT_NEEDED, "not needed"),
        (REWORDED, "unrecognised"),
        (NEEDED * 2, "unrecognised"),
        (NEEDED + APPLIED, "unrecognised"),
        ("", "unrecognised"),
    ],
    ids=["needed", "applied", "removed-upstream", "reworded", "twice", "half-applied", "empty"],
)
def test_source_decides(source, state):
    assert patching.classify(source, PATCH) == state


@pytest.mark.parametrize(("source", "state"), [(APPLIED, "applied"), (NOT_NEEDED, "not needed")], ids=["on", "off"])
def test_nothing_is_planned_where_nothing_is_needed(plan, tmp_path, source, state):
    install(tmp_path, source)
    planned = plan()
    assert (planned["state"], planned["method"], planned["entries"]) == (state, "none", [])


def test_unknown_source_is_refused(plan, tmp_path):
    install(tmp_path, REWORDED)
    with refused("patch-unrecognised", "gpu_model_runner.py"):
        plan()


def test_missing_module_is_fine_only_beside_its_successor(plan, tmp_path):
    with refused("patch-unrecognised"):
        plan()
    install(tmp_path, "", PATCH["successor"])
    assert plan()["state"] == "not needed"


def test_hook_is_used_where_the_user_cannot_write(plan, tmp_path, monkeypatch):
    install(tmp_path, NEEDED)
    monkeypatch.setattr("sublet_node.machine.access.allows", lambda *_: False)
    assert (plan()["method"], plan()["entries"]) == ("hook", [])


def test_hook_is_used_where_the_file_links_to_a_shared_copy(plan, tmp_path):
    path = install(tmp_path, NEEDED)
    path.symlink_to(path.rename(tmp_path / "shared.py"))
    assert plan()["method"] == "hook"


def test_edited_file_passes_only_with_the_flag(plan, tmp_path):
    path = install(tmp_path, NEEDED)
    py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    patching.apply(PATCH, plan()["entries"])
    assert plan()["state"] == "applied"
    assert call(tmp_path, **{PATCH["flag"]: "1"}).stdout == "passed\n"
    assert "line 2" in call(tmp_path).stderr.rpartition("gpu_model_runner.py")[2]


@pytest.mark.parametrize("compiled", [True, False])
def test_revert_restores_the_file_and_leaves_no_patched_bytecode(plan, loan, tmp_path, compiled):
    path = install(tmp_path, NEEDED)
    path.chmod(0o664)
    if compiled:
        py_compile.compile(path)
    before, entries = snapshot(tmp_path), plan()["entries"]
    record(*entries, step="patch")
    patching.apply(PATCH, entries)
    assert path.stat().st_mode == before[path][1]
    py_compile.compile(path)
    assert undo.undo(steps=["patch"]).findings == []
    assert snapshot(tmp_path) == before


def test_file_that_changed_since_the_plan_is_not_edited(plan, tmp_path):
    path = install(tmp_path, NEEDED)
    entries = plan()["entries"]
    path.write_text(NEEDED + "# upgraded\n")
    with refused("patch-unrecognised", "has just changed"):
        patching.apply(PATCH, entries)
    assert path.read_text() == NEEDED + "# upgraded\n"


@pytest.fixture
def patch(plan, loan):
    def run():
        entries = plan()["entries"]
        record(*entries, step="patch")
        patching.apply(PATCH, entries)

    return run


@pytest.fixture
def patched(patch, tmp_path):
    path = install(tmp_path, NEEDED)
    py_compile.compile(path)
    patch()
    return path


def test_upgraded_file_and_its_bytecode_are_left_as_someone_elses(patched, tmp_path):
    patched.write_text(NOT_NEEDED)
    bytecode = py_compile.compile(patched)
    upgraded = snapshot(tmp_path)
    outcome = undo.undo()
    assert (outcome.findings, outcome.released, snapshot(tmp_path)) == ([], True, upgraded)
    found = {each.name: each.category for each in audit.audit(str(tmp_path / "store"), [])["differences"]}
    assert found[str(patched)] == found[bytecode] == audit.CHANGED


def test_uninstalled_file_is_not_brought_back(patched, tmp_path):
    patched.unlink()
    assert undo.undo().findings == []
    assert snapshot(tmp_path) == {}


def test_edited_file_that_still_holds_our_patch_is_a_residue(patched, tmp_path):
    patched.write_text(APPLIED + "# theirs\n")
    assert ids(undo.undo().findings) == ["residue"]
    assert patched.read_text() == APPLIED + "# theirs\n"
    [residue] = [each for each in audit.audit(str(tmp_path / "store"), [])["differences"] if each.remove]
    assert f"| sudo -u {patched.owner()} tee {patched} " in residue.remove
    [entry] = [each for each in ledger.last_closed().entries if each.get("edited")]
    del entry["edited"]  # as the release recorded it
    assert kinds.was_edited(entry) and not kinds.was_edited({**entry, "detail": "its backup, 0, is damaged"})
    subprocess.run(re.sub(r"sudo (-u \S+ )?", "", residue.remove), shell=True, check=True)
    assert patched.read_text() == NEEDED


def test_upgrade_that_is_patched_in_turn_comes_back_as_the_upgrade(patched, patch):
    patched.write_text(NEEDED + "# upgraded\n")
    patch()
    assert undo.undo().findings == []
    assert patched.read_text() == NEEDED + "# upgraded\n"
