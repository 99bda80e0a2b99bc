"""Which residents are refused, and how the others come back: in order, observed, and again if they fall."""

import errno
import fcntl
import json
import os
from pathlib import Path

import pytest
from stand_ins import events, ids, open_loan, path_entry, pause, record, refused

from sublet_node import files, layout, system
from sublet_node.lease import tick
from sublet_node.ledger import checks, ledger, undo
from sublet_node.residents import quiet, residents, restoring, succession

STT = {"name": "stt"}


def starts(systemd):
    return [action.removeprefix("start ") for action in systemd.actions if action.startswith("start ")]


@pytest.mark.parametrize(
    ("properties", "cause"),
    [
        ({"LoadState": "masked"}, "is masked"),
        ({"UnitFileState": "masked-runtime"}, "is masked"),
        ({"RefuseManualStart": "yes"}, "RefuseManualStart"),
        ({"RefuseManualStop": "yes"}, "RefuseManualStop"),
        ({"LoadState": "bad-setting"}, "missing or wrong"),
        ({"FragmentPath": "/no/such.service"}, "missing or wrong"),
        ({"ExecStart": "{ path=/no/such ; argv[]=/no/such }"}, "needs /no/such"),
        ({"EnvironmentFiles": "/no/such.env (ignore_errors=no)"}, "needs /no/such.env"),
        ({"WorkingDirectory": "/no/such"}, "needs /no/such"),
        ({"User": "no-such-user"}, "no longer exists"),
        ({"Requires": "gone.service"}, "requires gone.service"),
    ],
)
@pytest.mark.parametrize("name", ["stt.service", "dependent.service"])
def test_a_unit_that_could_not_start_again_is_refused(systemd, name, properties, cause):
    systemd.add("stt.service", RequiredBy="dependent.service")
    systemd.add("dependent.service")
    systemd.units[name] |= properties
    [finding] = quiet.plan([STT]).findings
    assert (finding.id, finding.message.split()[0], cause in finding.message) == ("resident-transient", name, True)


def test_optional_files_may_be_missing(systemd):
    systemd.add("stt.service", EnvironmentFiles="/no/such (ignore_errors=yes)", WorkingDirectory="!/no/such")
    assert quiet.plan([STT]).findings == []


def test_an_edit_that_our_reload_brings_to_light_is_refused_before_anything_stops(loan, systemd, monkeypatch):
    systemd.add("stt.service", NeedDaemonReload="yes")
    plan = quiet.plan([STT])
    record(*plan.entries)
    systemd.units["stt.service"]["LoadState"] = "bad-setting"
    with refused("resident-transient"):
        quiet.carry_out(plan.drop_ins, plan.stops)
    assert systemd.actions == []


@pytest.mark.parametrize(
    ("state", "job", "restart", "returns"),
    [
        ("deactivating", "restart", "no", True),
        ("inactive", "start", "no", True),
        ("deactivating", "", "always", True),
        ("deactivating", "stop", "always", False),
        ("active", "stop", "no", False),
    ],
)
def test_a_unit_between_two_states_counts_as_what_it_is_becoming(systemd, state, job, restart, returns):
    systemd.add("stt.service", state, Job=job and "7", JobType=job, Restart=restart)
    entries = [each for each in quiet.plan([STT]).entries if each.get("state") == "running"]
    assert [each["excused"] for each in entries] == [False] * returns


def test_a_unit_is_given_its_own_time_to_stop(systemd):
    systemd.add("stt.service", TimeoutStopUSec="10min 30s")
    assert quiet.plan([STT]).stops[0]["seconds"] > 630


def test_a_unit_that_a_stop_is_passed_on_to_comes_back_after_its_source(loan, systemd):
    systemd.add("stt.service", PropagatesStopTo="follower.service")
    systemd.add("follower.service")
    pause(STT)
    assert undo.undo().findings == []
    assert starts(systemd) == ["stt.service", "follower.service"]


def test_one_waits_until_what_it_needs_is_well_and_the_others_do_not(loan, systemd, tmp_path, monkeypatch):
    """The backend is well only once `other`, which comes last, has started."""
    for name in ("other", "ui", "middle", "backend"):
        systemd.add(f"{name}.service", "inactive" if name == "middle" else "active")
    (ready := tmp_path / "ready").touch()
    backend = {"name": "backend", "check": {"command": f"test -e {ready}"}, "timeout": 30}
    pause({"name": "other"}, backend, {"name": "middle", "needs": ["backend"]}, {"name": "ui", "needs": ["middle"]})
    ready.unlink()
    start = systemd.start
    monkeypatch.setattr(systemd, "start", lambda name: (name == "other.service" and ready.touch()) or start(name))
    assert undo.undo().findings == []
    assert starts(systemd) == ["backend.service", "other.service", "ui.service"]


def falls(systemd, monkeypatch, times, how):
    """Each time, after its check has passed."""
    left, look = [times], restoring._look_at

    def look_after_harm(part, *more):
        if left[0] and part.start["name"] == "stt.service":
            left[0] -= 1
            systemd.units["stt.service"] |= {"ActiveState": "failed"} if how == "dies" else {"InvocationID": left[0]}
        look(part, *more)

    monkeypatch.setattr(restoring, "_look_at", look_after_harm)
    return left


@pytest.mark.parametrize("how", ["dies", "is restarted by systemd"])
def test_one_that_falls_once_after_its_start_is_brought_back(loan, systemd, monkeypatch, how):
    systemd.add("stt.service")
    pause(STT)
    falls(systemd, monkeypatch, 1, how)
    outcome = undo.undo()
    assert (outcome.findings, outcome.released, systemd.state("stt.service")) == ([], True, "active")


@pytest.mark.parametrize("how", ["dies", "is restarted by systemd"])
def test_one_that_keeps_falling_is_named_and_tried_at_each_tick(loan, systemd, monkeypatch, how):
    systemd.add("stt.service")
    systemd.add("ui.service")
    pause(STT, {"name": "ui", "needs": ["stt"]})
    left = falls(systemd, monkeypatch, 99, how)
    outcome = undo.undo()
    assert (ids(outcome.findings), outcome.released) == (["resident-unhealthy"], False)
    assert "stt.service did not come back" in events()
    [finding] = residents.still_down(ledger.read().summary(), [], set())
    assert finding.message.startswith("stt.service did not come back")
    left[0], systemd.units["ui.service"]["ActiveState"] = 0, "failed"
    assert tick.tick().released
    assert (systemd.state("stt.service"), systemd.state("ui.service")) == ("active", "active")


def test_one_that_is_waiting_to_be_restarted_is_down_and_not_merely_unwell(loan, systemd, monkeypatch):
    systemd.add("stt.service")
    pause(STT | {"timeout": 0.01})
    monkeypatch.setattr(systemd, "start", lambda name: not systemd.add(name, "activating", SubState="auto-restart"))
    outcome = undo.undo()
    assert (ids(outcome.findings), outcome.released) == (["resident-unhealthy"], False)


def test_the_second_look_comes_after_the_time_to_settle(loan, systemd, monkeypatch):
    systemd.add("stt.service")
    pause(STT, settle=15)
    now = [0.0]

    def sleep(seconds):
        if now[0] < 14 <= now[0] + seconds:
            systemd.units["stt.service"]["ActiveState"] = "failed"
        now[0] += seconds

    monkeypatch.setattr(restoring.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(restoring.time, "sleep", sleep)
    assert (undo.undo().findings, starts(systemd)) == ([], ["stt.service"] * 2)


@pytest.mark.parametrize(
    ("when", "asked", "returns"), [("at once", True, True), ("later", False, True), ("later", True, False)]
)
def test_an_undeclared_service_that_fell_is_ours_unless_its_owner_stopped_it(
    loan, systemd, program, monkeypatch, when, asked, returns
):
    program("journalctl", f"echo '{json.dumps({'__MONOTONIC_TIMESTAMP': 10**18})}'" if asked else ":")
    systemd.add("stt.service")
    systemd.add("client.service", After="stt.service")
    if when == "at once":
        monkeypatch.setattr(systemd, "_stop", lambda name, stop=systemd._stop: stop("client.service") and stop(name))
    pause(STT)
    systemd.units["client.service"]["ActiveState"] = "inactive"
    assert undo.undo().findings == []
    assert starts(systemd) == ["stt.service", *["client.service"] * returns]


@pytest.mark.parametrize(("seconds", "state"), [(600, "failed"), (5, "inactive")], ids=["fails-much-later", "finishes"])
def test_an_unrelated_job_that_ends_is_not_run_again(loan, systemd, program, clock, seconds, state):
    program("journalctl", ":")
    systemd.add("stt.service")
    systemd.add("batch.service")
    pause(STT)
    clock.advance(seconds)
    systemd.add("batch.service", state)
    assert (undo.undo().findings, starts(systemd)) == ([], ["stt.service"])


def test_the_instance_for_one_connection_is_not_restored(loan, systemd, program):
    program("journalctl", f"echo '{json.dumps({'__MONOTONIC_TIMESTAMP': 10**18})}'")
    systemd.add("echo.socket", Accept="yes")
    systemd.add("echo@1.service")
    pause({"name": "echo.socket"})
    assert (undo.undo().findings, starts(systemd)) == ([], ["echo.socket"])


def test_what_its_owner_stopped_between_two_of_our_stops_stays_stopped(loan, systemd, program, clock):
    program("journalctl", f"echo '{json.dumps({'__MONOTONIC_TIMESTAMP': 10**18})}'")
    for name in ("ray", "stt", "other"):
        systemd.add(f"{name}.service")
    declared = [{"name": "ray", "ray": True}, STT]
    pause(*declared, step="ray", only_ray=True)
    clock.advance(1800)
    systemd.add("other.service", "inactive")
    pause(*declared)
    assert (undo.undo().findings, starts(systemd)) == ([], ["stt.service", "ray.service"])


def test_a_port_that_was_shared_all_along_is_not_taken_by_its_sharer():
    listeners = {"0.0.0.0:8000": {10}, "[::1]:8000": {20}, "127.0.0.1:8001": {10}, "127.0.0.1:40000": {10}}
    assert succession.addresses_of([10], listeners) == ["127.0.0.1:8001"]


def test_one_that_was_disabled_during_the_loan_is_reported_and_not_started(loan, systemd):
    systemd.add("stt.service", UnitFileState="enabled")
    pause(STT)
    systemd.units["stt.service"]["UnitFileState"] = "disabled"
    outcome = undo.undo()
    assert (ids(outcome.findings), outcome.released, starts(systemd)) == (["residue"], True, [])


@pytest.mark.parametrize(("is_lasting", "finding"), [(True, "residue"), (False, "resident-unhealthy")])
def test_one_whose_port_is_taken_is_not_started(loan, systemd, monkeypatch, is_lasting, finding):
    systemd.add("stt.service")
    pause(STT)
    monkeypatch.setattr(succession, "taken", lambda *_: ("another has taken its port", is_lasting))
    outcome = undo.undo()
    assert (ids(outcome.findings), outcome.released, starts(systemd)) == ([finding], is_lasting, [])


@pytest.mark.parametrize("number", [errno.EROFS, errno.EPERM])
def test_a_file_that_cannot_be_written_now_is_restored_later(loan, tmp_path, monkeypatch, number):
    (file := tmp_path.resolve() / "module.py").write_text("original")
    record(path_entry(file))
    file.write_text("patched")

    def replace(path, *more, replace=files.replace, **options):
        if path == str(file):
            raise OSError(number, os.strerror(number))
        replace(path, *more, **options)

    with monkeypatch.context() as patch:
        patch.setattr(files, "replace", replace)
        assert ids(undo.undo().findings) == ["undo-failed"]
    assert (tick.tick().released, file.read_text()) == (True, "original")


def test_a_check_that_this_release_does_not_know_fails():
    assert checks.problem({"grpc": "127.0.0.1:1"}) == "this release does not know the check grpc"


def test_the_wait_for_the_lock_has_a_limit(loan, monkeypatch):
    monkeypatch.setattr(ledger, "LOCK_SECONDS", 0.05)
    holder = os.open(layout.LEDGER, os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_EX)
    with refused("loan-held", "Another process has held"):
        undo.undo()
    os.close(holder)


def test_the_last_loan_is_the_last_one_closed_though_the_clock_was_set_back(systemd):
    first = open_loan("20260102-first")
    undo.undo()
    os.utime(Path(layout.LEDGER, first), (4e9, 4e9))
    second = open_loan("20260101-second")
    undo.undo()
    assert ledger.last_closed().loan["id"] == second


def test_a_restored_script_has_the_systems_locale(program, launcher, tmp_path):
    program("systemctl", "echo LANG=de_DE.UTF-8; echo PATH=/bin")
    system.launch(None, ["sh", "-c", f'echo "$LANG,$LC_ALL" > {tmp_path}/seen'], 30)
    assert (tmp_path / "seen").read_text() == "de_DE.UTF-8,\n"
