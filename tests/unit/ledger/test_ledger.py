import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from stand_ins import command_entry, ledger_path, open_loan, path_entry, record, refused, take

from sublet_node import layout
from sublet_node.ledger import ledger, undo


def test_ledger_and_backups_are_for_their_owner_alone(loan, tmp_path):
    (tmp_path / "file").write_text("secret")
    record(path_entry(tmp_path / "file"))
    [backup] = Path(ledger.read().backups).iterdir()
    secret = (ledger_path(), ledger_path().with_name("start.json"), layout.LEDGER_COPY, backup)
    modes = [stat.S_IMODE(os.stat(each).st_mode) for each in (layout.LEDGER, *secret)]
    assert modes == [0o700, 0o600, 0o600, 0o600, 0o600]


def test_recording_needs_a_loan(tmp_path):
    with refused("step-missing", "trial.lease"):
        record(path_entry(tmp_path / "file"))


def test_recording_again_keeps_the_first_state(loan, tmp_path):
    file = tmp_path / "file"
    file.write_text("first")
    assert record(path_entry(file))
    file.write_text("second")
    assert not record(path_entry(file))
    assert record(path_entry(file, remark="more"))
    assert len(ledger.read().entries) == 1
    undo.undo()
    assert file.read_text() == "first"


def test_dry_run_records_nothing(loan, tmp_path):
    assert record(path_entry(tmp_path / "file"), dry_run=True)
    assert ledger.read().entries == []


@pytest.mark.parametrize("mistake", [{"kind": "ray"}, {"phase": "later"}])
def test_entry_that_could_not_be_undone_is_not_recorded(loan, tmp_path, mistake):
    with pytest.raises(ValueError, match="needs a"):
        record(path_entry(tmp_path / "good"), path_entry(tmp_path / "bad") | mistake)
    assert ledger.read().entries == []


def test_nothing_is_recorded_in_a_loan_that_is_ending(loan, tmp_path):
    record(command_entry("stuck", "exit 1", "cleanup"))
    undo.undo()
    with refused("loan-held", "being given back"):
        record(path_entry(tmp_path / "file"))


def test_newer_format_is_refused_and_left_as_it_is(loan):
    newer = json.dumps(json.loads(ledger_path().read_text()) | {"format": ledger.FORMAT + 1})
    for path in (ledger_path(), Path(layout.LEDGER_COPY)):
        path.write_text(newer)
    with refused("ledger-unreadable", f"its format is {ledger.FORMAT + 1}", "a later one"):
        undo.undo()
    assert ledger_path().read_text() == newer


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "lo', b"\xff\0", b"[]", b'{"format": 1}'])
def test_corrupt_ledger_is_not_taken_for_a_free_node(loan, content):
    ledger_path().write_bytes(content)
    os.unlink(layout.LEDGER_COPY)
    with refused("loan-held", "ada@desk"):
        take("20260102-other")
    assert ledger_path().read_bytes() == content


def test_summary_keeps_the_notify_command_to_itself():
    open_loan(notify="post hunter2")
    assert "hunter2" not in json.dumps(ledger.read().summary())


def test_units_of_one_name_are_recorded_for_each_user(loan):
    unit = {"kind": "unit", "phase": "residents", "name": "stt.service", "state": "running"}
    record(unit, unit | {"user": "ada"}, unit | {"user": "bo"})
    assert ledger.read().summary()["paused"] == ["stt.service", "ada/stt.service", "bo/stt.service"]


def test_concurrent_recorders_lose_nothing(loan, tmp_path):
    names = [str(tmp_path.resolve() / str(number)) for number in range(32)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: record(path_entry(name)), names))
    assert sorted(entry["name"] for entry in ledger.read().entries) == sorted(names)
