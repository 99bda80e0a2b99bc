"""A timer that would not end the loan is found, and mended or refused."""

import json
import shutil
import sys
import time
from pathlib import Path

import pytest
from stand_ins import arm, command_entry, events, ids, reboot, record, refused

from sublet_node import layout
from sublet_node.lease import guard, tick, timer
from sublet_node.ledger import ledger, undo

pytestmark = pytest.mark.usefixtures("systemd", "clock")
NOW = 100_000


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(guard, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(time, "monotonic", lambda: NOW)


@pytest.fixture
def ticks(systemd):
    """Sets what systemd says of the timer and its last tick, in seconds ago."""

    def set(state="inactive", began=1, ended=1, armed=5000, **more):
        times = {"InactiveExitTimestampMonotonic": began, "InactiveEnterTimestampMonotonic": ended}
        systemd.add(
            timer.SERVICE, state, **{key: (NOW - ago) * 10**6 if ago else 0 for key, ago in times.items()}, **more
        )
        systemd.add(layout.TIMER_UNIT, ActiveEnterTimestampMonotonic=(NOW - armed) * 10**6)

    return set


def found():
    return ids(guard.look(ledger.read()).findings())


def unit(name):
    return Path(layout.LASTING_UNITS, name)


def mask(name):
    unit(name).unlink()
    unit(name).symlink_to("/dev/null")


HARMS = {
    "stopped": lambda systemd: systemd.add(layout.TIMER_UNIT, "inactive"),
    "disabled": lambda _: unit(f"timers.target.wants/{layout.TIMER_UNIT}").unlink(),
    "timer-masked": lambda _: mask(layout.TIMER_UNIT),
    "service-masked": lambda _: mask(timer.SERVICE),
    "timer-removed": lambda _: unit(layout.TIMER_UNIT).unlink(),
    "service-changed": lambda _: unit(timer.SERVICE).write_text("another"),
    "command-removed": lambda _: Path(layout.COMMAND).unlink(),
    "command-changed": lambda _: Path(layout.COMMAND).write_text(""),
    "tick-failed": lambda systemd: systemd.add(timer.SERVICE, "failed", Result="exit-code"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_harm_is_found_and_mended(armed, systemd, harm):
    assert (found(), guard.insist(arm)) == ([], None)
    HARMS[harm](systemd)
    assert found() == ["lease-unguarded"]
    mended = guard.insist(arm)
    assert (found(), events()[-1]) == ([], f"its timer was started again, because {mended}")


def test_without_the_files_only_the_timer_is_started(armed, systemd):
    HARMS["stopped"](systemd)
    assert guard.insist() == "sublet-lease.timer is inactive"
    HARMS["command-changed"](systemd)
    with refused("lease-unguarded", "has been changed"):
        guard.insist()


def test_anothers_drop_in_is_refused_and_kept(armed):
    (drop_in := unit(f"{timer.SERVICE}.d/override.conf")).parent.mkdir()
    drop_in.write_text("[Service]\nExecStart=\nExecStart=true\n")
    with refused("lease-unguarded", str(drop_in)):
        guard.insist(arm)
    assert drop_in.exists()


def test_drop_in_for_every_service_is_no_fault(armed, ticks):
    ticks(DropInPaths="/usr/lib/systemd/system/service.d/10-timeout-abort.conf")
    assert found() == []


def test_ticks_that_go_on_failing_are_refused(armed, systemd, monkeypatch):
    HARMS["tick-failed"](systemd)
    monkeypatch.setattr(timer, "tick_now", lambda: HARMS["tick-failed"](systemd))
    with refused("lease-unguarded", "last run"):
        guard.insist(arm)


@pytest.mark.parametrize(
    ("last", "is_fault"),
    [
        ({"began": None, "ended": None, "armed": 2}, False),
        ({"began": None, "ended": None, "armed": 100}, True),
        ({"began": 600, "ended": 3}, False),
        ({"began": 100, "ended": 100}, True),
        ({"began": 100, "ended": 100, "armed": 2}, False),
        ({"state": "activating", "began": 30, "ended": 45}, False),
        ({"state": "activating", "began": 200, "ended": 215}, True),
    ],
    ids=["just-taken", "never-ticks", "after-a-long-tick", "stalled", "just-restarted", "slow-checks", "hung"],
)
def test_time_since_the_last_tick(armed, ticks, last, is_fault):
    ticks(**last)
    assert found() == ["lease-unguarded"] * is_fault


@pytest.mark.parametrize(("seconds", "is_fault"), [(600, False), (1000, True)])
def test_tick_may_wait_for_the_lock_but_not_for_ever(armed, ticks, seconds, is_fault):
    ticks("activating", began=seconds)
    with ledger.locked():
        assert found() == ["lease-unguarded"] * is_fault


@pytest.mark.parametrize("step", [0, -7200])
def test_overdue_loan_is_a_failure_and_is_not_carried_on(armed, clock, step):
    clock.step(step)
    clock.advance(3600 + guard.LATE)
    assert found() == []
    clock.advance(1)
    assert found() == ["lease-overdue"]
    with refused("lease-overdue"):
        guard.insist(arm)


def test_mended_timer_ends_a_loan_that_is_due(armed, systemd, clock, monkeypatch):
    monkeypatch.setattr(timer, "tick_now", tick.tick)
    HARMS["stopped"](systemd)
    clock.advance(3601)
    with refused("lease-overdue", "given itself back"):
        guard.insist(arm)
    assert ledger.read() is None


def test_undo_under_way_is_no_failure_until_a_part_of_it_fails(armed, clock):
    record(command_entry("stuck", "exit 1", "cleanup"))
    clock.advance(3600 + 300)
    undo.undo(["stop"], ending=True)
    assert found() == []
    undo.undo()
    assert found() == ["lease-overdue"]


def test_rebooted_node_has_time_to_tick_but_nothing_may_rely_on_it(armed, ticks, monkeypatch):
    reboot(monkeypatch)
    ticks(began=None, ended=None, armed=120)
    assert (found(), guard.look(ledger.read()).to_json()["needs_arming"]) == ([], True)
    with refused("lease-overdue", "rebooted"):
        guard.insist(arm)
    ticks(began=None, ended=None, armed=400)
    assert found() == ["lease-unguarded", "lease-overdue"]


@pytest.fixture
def earlier(systemd, clock, sandbox):
    """A loan as the release opened it. Returns the link to the Python that its timer names."""
    shutil.copytree(Path(__file__).parents[1] / "fixtures/ledger-format-2", Path(layout.LEDGER, "open"))
    clock.now = ledger.read().loan["deadline"] - 600
    (python := sandbox / "python3.11").symlink_to(sys.executable)
    line = f"""ExecStart=/bin/sh -c '"$$0" -I {layout.COMMAND} tick || true' {json.dumps(str(python))}\n"""
    timer.arm(b"", line, "the timer")
    Path(layout.LEDGER, "open/timer.json").unlink()
    return python


def test_earlier_releases_hidden_failure_is_found(earlier):
    assert found() == []
    earlier.unlink()
    assert found() == ["lease-unguarded"]


def test_earlier_releases_loan_is_brought_up_to_date(earlier, clock, monkeypatch):
    monkeypatch.setattr(timer, "tick_now", lambda: tick._note_step(ledger.read()))
    assert guard.look(ledger.read()).outdated
    assert guard.insist(arm, {"members": {"a": None}, "member": "a"}) is None
    book = ledger.read()
    assert (book.data["format"], book.loan["members"], guard.look(book)) == (ledger.FORMAT, {"a": None}, guard.Guard())
    clock.step(-7200)
    clock.advance(600)
    assert tick.overdue(book).kind == "expired"
