"""A loan opened by an earlier release must be given back by this one. Add fixtures; never edit one."""

import json
import os
import shutil
from pathlib import Path

import pytest
from stand_ins import arm, move_deadline, path_entry, record, refused, take

from sublet_node import layout, system
from sublet_node.lease import lease, tick
from sublet_node.ledger import ledger, undo

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1_LOAN = "20260429-090000-demo-1a2b"


def test_current_format_has_a_fixture():
    assert (FIXTURES / f"ledger-format-{ledger.FORMAT}" / "ledger.json").is_file()


@pytest.fixture
def format_1(tmp_path, systemd, program, monkeypatch):
    root = tmp_path.resolve()
    file = shutil.copytree(FIXTURES / "ledger-format-1", Path(layout.LEDGER, "open")) / "ledger.json"
    text = file.read_text().replace("@ROOT@", str(root))
    file.write_text(text.replace('"@UID@"', str(os.geteuid())).replace('"@GID@"', str(os.getegid())))
    (root / "module.txt").write_text("x = 2\n")
    (root / "ours").mkdir()
    (root / "undone-earlier").touch()
    systemd.add("stt.service", "inactive")
    systemd.add("sublet-server.service")
    program("mount", f'echo "$@" > {root}/mounted')
    monkeypatch.setattr(system, "space", lambda _: (1 << 30, 1 << 30))
    return file


@pytest.mark.parametrize("upgraded", [False, True])
def test_format_1_opens_and_is_undone(format_1, tmp_path, systemd, upgraded):
    root = tmp_path.resolve()
    if upgraded:
        take(FORMAT_1_LOAN)
    assert ledger.read().summary()["paused"] == ["stt.service"]
    outcome = undo.undo()

    assert (outcome.findings, outcome.released) == ([], True)
    assert systemd.actions == ["stop sublet-server.service", "start stt.service"]
    assert sorted(path.name for path in root.iterdir()) == ["module.txt", "mounted", "undone-earlier"]
    restored = root / "module.txt"
    assert (restored.read_text(), restored.stat().st_mode, restored.stat().st_mtime) == ("x = 1\n", 0o100640, 1.5e9)
    assert (root / "mounted").read_text() == f"-o remount,size=67108864 {root}/shm\n"
    assert ledger.last_closed().loan["ending"] == "given back by the operator"


def format_of(file):
    return json.loads(file.read_text())["format"]


def test_format_1_stays_format_1_while_the_node_has_the_old_command(format_1, tmp_path):
    record(path_entry(tmp_path / "more"))
    move_deadline(lease.extend, None)
    assert (format_of(format_1), os.path.exists(layout.LEDGER_COPY)) == (1, False)
    assert (len(ledger.read().entries), ledger.read().needs_mending) == (9, False)


def test_format_1_is_upgraded_only_after_arming(format_1, systemd):
    before, seen = ledger.read(), []
    systemd.broken.add("enable")
    with refused("task-failed"):
        take(FORMAT_1_LOAN)
    systemd.broken.clear()
    assert take(FORMAT_1_LOAN, arm=lambda: seen.append(format_of(format_1)) or arm())
    assert (seen, format_of(format_1)) == ([1], ledger.FORMAT)
    after = ledger.read()
    assert after.entries == [entry | {"number": number} for number, entry in enumerate(before.entries)]
    assert (after.loan, after.needs_mending) == (before.loan, False)


def test_format_1_keeps_its_deadline_under_a_fuse(format_1, clock):
    clock.now = 1777453200
    move_deadline(lease.set_fuse, 600)
    assert ledger.read().loan["deadline"] == clock.now + 600
    move_deadline(lease.start_counting)
    assert ledger.read().loan["deadline"] == 1777539600


def test_format_1_that_is_cut_short_is_undone_as_far_as_it_goes(format_1, tmp_path, systemd):
    format_1.write_text(format_1.read_text().partition('"phase": "cleanup", "name": "' + str(tmp_path / "ours"))[0])
    [finding] = undo.undo().findings
    assert "any entries beyond the 3 that could be read" in finding.message
    assert ((tmp_path / "module.txt").read_text(), systemd.state("stt.service")) == ("x = 1\n", "active")


def test_format_2_opens_and_is_undone(systemd, clock, program, launcher, tmp_path):
    shutil.copytree(FIXTURES / "ledger-format-2", Path(layout.LEDGER, "open"))
    systemd.add("stt.service", "inactive")
    systemd.add("sublet-server.service")
    program("fixture-tool", f'echo "$@" >> {tmp_path}/calls')
    program("fixture-is-running", f"test -e {tmp_path}/calls")

    book = ledger.read()
    assert (book.needs_mending, book.data["format"], len(book.entries)) == (False, 2, 11)
    assert (book.summary()["paused"], book.start()["things"]["unit"]) == (
        ["stt.service", "notebook"],
        {"stt.service": {"state": "active"}},
    )
    clock.now = book.loan["deadline"]
    outcome = tick.tick()

    assert (outcome.findings, outcome.released) == ([], True)
    assert systemd.actions == ["stop sublet-server.service", "start stt.service"]
    assert (tmp_path / "calls").read_text().splitlines() == ["start", "tidy", "notify"]
    assert ledger.last_closed().loan["ending"] == "given back by the node, at the end of the lease"


def test_format_3_opens_and_is_undone(systemd, program, launcher, tmp_path):
    shutil.copytree(FIXTURES / "ledger-format-3", Path(layout.LEDGER, "open"))
    systemd.add("stt.service", "inactive")
    program("fixture-tool", f'echo "$@" >> {tmp_path}/calls')
    program("fixture-is-running", f"test -e {tmp_path}/calls")

    book = ledger.read()
    assert (book.needs_mending, book.data["format"]) == (False, 3)
    assert book.summary()["paused"] == ["notebook", "stt.service"]
    outcome = undo.undo()

    assert (outcome.findings, outcome.released, systemd.actions) == ([], True, ["start stt.service"])
    assert (tmp_path / "calls").read_text() == "start\n"
