import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stand_ins import ids, open_loan, path_entry, record

from sublet_node import files, layout
from sublet_node.ledger import ledger, undo

LONG_AGO = 1_500_000_000_123_456_789


def state(path):
    status = path.stat()
    return path.read_bytes(), stat.S_IMODE(status.st_mode), status.st_mtime_ns, status.st_uid, status.st_gid


@pytest.fixture
def file(loan, tmp_path):
    path = tmp_path.resolve() / "package" / "module.py"
    path.parent.mkdir()
    path.write_bytes(b"original\r\n\xff")
    path.chmod(0o640)
    os.utime(path, ns=(LONG_AGO, LONG_AGO))
    return path


def edit(path):
    record(path_entry(path, sha256=files.sha256(b"ours")))
    files.replace(str(path), b"ours", 0o666)


def test_file_comes_back_with_its_bytes_mode_and_mtime(file):
    before = state(file)
    edit(file)
    assert undo.undo().findings == []
    assert state(file) == before
    assert list(file.parent.iterdir()) == [file]


def test_file_is_replaced_and_not_written_into(file, tmp_path):
    os.link(file, tmp_path / "cached")
    before = state(file)
    edit(file)
    os.link(file, tmp_path / "linked-meanwhile")
    undo.undo()
    assert state(tmp_path / "cached") == before
    assert (tmp_path / "linked-meanwhile").read_bytes() == b"ours"


def test_change_that_was_recorded_but_never_made_is_harmless(file):
    before = files.stamp(str(file))
    record(path_entry(file), path_entry(file.parent / "never" / "made"))
    assert undo.undo().findings == []
    assert files.stamp(str(file)) == before


def test_file_that_someone_else_changed_is_a_residue_with_its_backup_kept(file):
    original = file.read_bytes()
    edit(file)
    file.write_bytes(b"upgraded")
    outcome = undo.undo()
    assert (ids(outcome.findings), outcome.released) == (["residue"], True)
    assert file.read_bytes() == b"upgraded"
    [backup] = Path(ledger.last_closed().backups).iterdir()
    assert backup.read_bytes() == original
    assert backup.name in outcome.findings[0].message


def test_damaged_backup_is_not_restored(file):
    edit(file)
    next(Path(ledger.read().backups).iterdir()).write_bytes(b"rot")
    [finding] = undo.undo().findings
    assert "damaged" in finding.message
    assert file.read_bytes() == b"ours"


@pytest.mark.parametrize("swapped", ["file", "folder"])
def test_link_swapped_in_does_not_steer_a_restore(file, tmp_path, swapped):
    edit(file)
    other = shutil.copytree(file.parent, tmp_path / "elsewhere") / file.name
    link, target = (file, other) if swapped == "file" else (file.parent, other.parent)
    link.rename(tmp_path / "moved")
    link.symlink_to(target)
    assert ids(undo.undo().findings) == ["residue"]
    assert other.read_bytes() == b"ours"


def test_link_swapped_in_does_not_steer_a_removal(file, tmp_path):
    record(path_entry(tmp_path / "ours" / file.name))
    (tmp_path / "ours").symlink_to(file.parent)
    assert ids(undo.undo().findings) == ["residue"]
    assert file.exists()


def test_our_tree_goes_but_not_what_its_links_lead_to(file, tmp_path):
    record(path_entry(tmp_path / "ours"))
    (tmp_path / "ours/deep").mkdir(parents=True)
    (tmp_path / "ours/deep/model").symlink_to(file.parent)
    assert undo.undo().findings == []
    assert not (tmp_path / "ours").exists()
    assert file.exists()


def test_link_among_the_folders_when_recorded_is_followed(file, tmp_path):
    (tmp_path / "lib64").symlink_to(file.parent)
    before = state(file)
    record(path_entry(tmp_path / "lib64" / file.name))
    file.write_text("ours")
    assert undo.undo().findings == []
    assert state(file) == before


NAMES = st.sampled_from(["a", "b c", "ü.py", ".hidden"])
CONTENTS = st.tuples(st.binary(max_size=8), st.sampled_from([0o600, 0o444, 0o755]))
STEPS = st.sampled_from(["ray", "patch"])
CHANGES = st.tuples(STEPS, NAMES, CONTENTS | st.sampled_from(["delete", "crash first"]))


@settings(max_examples=25)
@given(found=st.dictionaries(NAMES, CONTENTS), history=st.lists(CHANGES | STEPS, max_size=10))
def test_any_history_of_changes_and_reverts_ends_as_it_began(found, history):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "LEDGER", f"{scratch}/state/ledger")
        tree = Path(scratch, "tree").resolve()
        tree.mkdir()
        for name, (content, mode) in found.items():
            files.replace(str(tree / name), content, mode, mtime_ns=LONG_AGO)
        before = {path: state(path) for path in tree.iterdir()}
        open_loan()
        for event in history:
            if isinstance(event, str):
                assert undo.undo(steps=[event]).findings == []
                continue
            step, name, change = event
            record(path_entry(tree / name), step=step)
            if change == "delete":
                files.remove(str(tree / name))
            elif change != "crash first":
                files.replace(str(tree / name), *change)
        outcome = undo.undo()
        assert (outcome.findings, outcome.released) == ([], True)
        assert {path: state(path) for path in tree.iterdir()} == before


def test_folder_that_we_made_stays_once_someone_else_uses_it(loan, tmp_path):
    record(*(path_entry(tmp_path / name, if_empty=True) for name in ("used", "unused")))
    (tmp_path / "unused").mkdir()
    (tmp_path / "used/theirs").mkdir(parents=True)
    assert undo.undo().findings == []
    assert [path.name for path in tmp_path.rglob("*")] == ["used", "theirs"]
