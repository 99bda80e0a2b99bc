import errno

import pytest
from stand_ins import command_entry, ids, path_entry, pause, record, refused

from sublet_node import system
from sublet_node.lease import tick
from sublet_node.ledger import checks, ledger, undo


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "trace"
    path.touch()
    return path


def traced(trace, name, phase):
    return command_entry(name, f"echo {name} >> {trace}", phase)


@pytest.fixture
def stt(loan, systemd):
    systemd.add("stt.service")
    pause({"name": "stt"})
    systemd.actions.clear()
    return "stt.service"


def test_phases_run_in_order_and_each_latest_first(loan, trace):
    for phase in ("cleanup", "stop", "release", "residents", "files"):
        record(traced(trace, f"{phase}1", phase), traced(trace, f"{phase}2", phase))
    outcome = undo.undo()
    assert " ".join(trace.read_text().split()) == (
        "stop2 stop1 files2 files1 residents2 residents1 cleanup2 cleanup1 release2 release1"
    )
    assert (outcome.loan, outcome.released, outcome.findings) == (loan, True, [])


def test_second_undo_does_nothing(stt, systemd):
    undo.undo()
    assert undo.undo() == undo.Outcome()
    assert systemd.actions == [f"start {stt}"]


def test_one_step_is_undone_alone_and_keeps_the_loan(loan, trace):
    record(traced(trace, "ray", "stop"), step="ray")
    record(traced(trace, "serve", "stop"), step="serve")
    assert not undo.undo(steps=["serve"]).released
    assert trace.read_text() == "serve\n"
    assert ledger.read().summary()["steps"] == ["ray"]


def test_restoring_services_leaves_the_clean_up_for_later(stt, systemd, trace):
    record(traced(trace, "tidy", "cleanup"))
    assert not undo.undo(["stop", "files", "residents"]).released
    assert (systemd.state(stt), trace.read_text(), tick.overdue(ledger.read())) == ("active", "", None)


def test_dry_run_lists_and_changes_nothing(stt, systemd):
    before = ledger.read().data
    assert [entry["kind"] for entry in undo.undo(dry_run=True).handled if entry["name"] == stt] == ["check", "unit"]
    assert (ledger.read().data, systemd.actions) == (before, [])


def test_rollback_of_one_loan_leaves_another_alone(stt, systemd):
    assert undo.undo(only_loan="20260102-other") == undo.Outcome()
    assert systemd.state(stt) == "inactive"


@pytest.mark.parametrize(
    "entry",
    [
        command_entry("fails", "exit 1", "stop"),
        {"kind": "command", "phase": "files", "name": "missing", "argv": ["no-such-program"]},
        {"kind": "command", "phase": "files", "name": "malformed"},
        {"kind": "unit", "phase": "stop", "name": "ours.service", "state": "stopped"},
        {"kind": "check", "phase": "stop", "name": "evidence", "check": {"command": "exit 1"}, "timeout": 0},
    ],
    ids=lambda entry: entry["name"],
)
def test_earlier_failure_never_keeps_residents_down(stt, systemd, entry):
    systemd.add("ours.service")
    systemd.broken.add("ours.service")
    record(entry)
    assert ids(undo.undo().findings) == ["undo-failed"]
    assert systemd.state(stt) == "active"


def test_undo_goes_on_when_the_ledger_cannot_be_saved(stt, systemd, tmp_path, monkeypatch):
    record(path_entry(tmp_path / "ours", "cleanup"))
    (tmp_path / "ours").touch()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(ledger.Ledger, "save", full)
    assert undo.undo().released
    assert systemd.state(stt) == "active"
    assert not (tmp_path / "ours").exists()


def test_release_waits_for_open_entries(loan, trace, tmp_path):
    record(traced(trace, "timer", "release"), command_entry("stuck", f"test -e {tmp_path}/mended", "cleanup"))
    assert not undo.undo().released
    assert trace.read_text() == ""
    assert "earlier attempt" in tick.overdue(ledger.read()).by
    (tmp_path / "mended").touch()
    assert undo.undo().released
    assert trace.read_text() == "timer\n"


def test_residents_start_after_what_they_need_and_only_if_they_ran(loan, systemd):
    systemd.add("ui.service")
    systemd.add("image.service")
    systemd.add("idle.service", "inactive")
    pause({"name": "image"}, {"name": "ui", "needs": ["image"]}, {"name": "idle"})
    assert ledger.read().summary()["paused"] == ["ui.service", "image.service"]
    assert undo.undo().findings == []
    assert systemd.actions == ["stop ui.service", "stop image.service", "start image.service", "start ui.service"]


def test_resident_that_will_not_start_holds_the_loan_but_not_the_others(stt, systemd):
    systemd.add("tts.service")
    pause({"name": "tts"})
    systemd.broken.add("tts.service")
    outcome = undo.undo()
    assert (set(ids(outcome.findings)), outcome.released) == ({"resident-unhealthy"}, False)
    assert systemd.state(stt) == "active"
    systemd.broken.clear()
    assert undo.undo().released
    assert systemd.state("tts.service") == "active"


def test_resident_is_back_only_when_its_own_check_passes(loan, systemd, web):
    systemd.add("stt.service")
    web.pages["/health"] = b""
    pause({"name": "stt", "check": {"http": f"{web.url}/health"}, "timeout": 0.01})
    web.pages["/health"] = 503
    [finding] = undo.undo().findings
    assert finding.id == "resident-unhealthy"
    assert "503" in finding.message
    assert "journalctl -u stt.service" in finding.fix


@pytest.mark.parametrize(
    ("before", "starts", "findings"),
    [
        ({}, True, []),
        ({}, False, ["resident-unhealthy"]),
        ({"state": "activating", "NRestarts": "50"}, False, []),
    ],
    ids=["failed-its-check", "ran-and-will-not-start", "kept-crashing"],
)
def test_resident_that_was_unhealthy_need_only_be_as_it_was(loan, systemd, before, starts, findings):
    systemd.add("stt.service", **before)
    pause({"name": "stt", "check": {"command": "exit 1"}})
    if not starts:
        systemd.broken.add("stt.service")
    outcome = undo.undo()
    assert (ids(outcome.findings), outcome.released) == (findings, not findings)
    assert systemd.actions[-1] == "start stt.service"
    assert (ledger.read() or ledger.last_closed()).summary()["excused"] == ["stt.service"]


def resident_entries(name, excused=False):
    entry = {"phase": "residents", "name": name, "excused": excused}
    check = {"kind": "check", "check": {"unit": name}, "timeout": 0}
    return [{**entry, "kind": "unit", "state": "running"}, {**entry, **check}]


def test_a_resident_that_starts_and_then_dies_is_started_again(loan, systemd, monkeypatch):
    systemd.add("stt.service", "inactive")
    record(*resident_entries("stt.service"))
    with monkeypatch.context() as patch:
        patch.setattr(checks, "problem", lambda *_: systemd.add("stt.service", "failed") or "it died")
        first = undo.undo()
    assert (ids(first.findings), first.released) == (["resident-unhealthy"], False)
    assert undo.undo().released
    assert systemd.state("stt.service") == "active"


def test_a_resident_that_was_healthy_at_first_is_never_excused_later(loan):
    record(*resident_entries("stt.service"))
    assert not record(*resident_entries("stt.service", excused=True))
    assert ledger.read().summary()["excused"] == []


def test_a_change_is_refused_once_an_undo_has_passed_its_entry(loan, systemd):
    systemd.add("stt.service")
    entries = resident_entries("stt.service")
    record(*entries)
    with ledger.covering(entries):
        pass
    undo.undo(["residents"])
    with refused("loan-held"), ledger.covering(entries):
        pass


def test_a_folder_that_was_there_before_is_not_removed(loan, tmp_path):
    (tmp_path / "owners").mkdir()
    record(path_entry(tmp_path / "owners"))
    assert undo.undo().released
    assert (tmp_path / "owners").is_dir()


def test_after_a_reboot_residents_on_the_gpus_are_no_failure(loan, monkeypatch):
    record({"kind": "check", "phase": "stop", "name": "free", "check": {"command": "exit 1"}, "timeout": 0})
    monkeypatch.setattr(system, "boot_id", lambda: "second-boot")
    assert undo.undo().findings == []


def test_our_unit_that_started_after_it_was_undone_is_stopped_again(loan, systemd):
    record({"kind": "unit", "phase": "stop", "name": "ours.service", "state": "stopped"})
    undo.undo(["stop"])
    systemd.add("ours.service")
    assert undo.undo().released
    assert systemd.state("ours.service") == "inactive"
