"""What a node does by itself."""

import pytest
from stand_ins import LOAN, events, ids, move_deadline, pause, reboot, record, refused, take, timer_files

from sublet_node import layout
from sublet_node.lease import lease, tick
from sublet_node.ledger import checks, ledger, undo

GRACE = 120
pytestmark = pytest.mark.usefixtures("systemd", "clock")


def cause():
    """None if the node stays lent."""
    outcome = tick.tick()
    assert (ledger.read() is None) == (outcome is not None)
    return outcome and next(each["kind"] for each in ledger.last_closed().events if each["event"] == outcome.ending)


@pytest.fixture
def stt(armed, systemd):
    systemd.add("stt.service")
    pause({"name": "stt"})
    return lambda: systemd.state("stt.service")


@pytest.fixture
def watch(armed, systemd):
    """Watches a unit, and returns what sets its state."""

    def watch(name, event="server-lost"):
        systemd.add(name)
        entry = {"kind": "watch", "phase": "stop", "name": name, "event": event, "grace": GRACE}
        record({**entry, "check": {"unit": name}}, step="serve")
        return lambda state: systemd.add(name, state)

    return watch


def test_free_node_has_nothing_to_do(systemd):
    assert (tick.tick(), systemd.calls) == (None, [])


def test_node_gives_itself_back_from_its_deadline(stt, clock):
    clock.advance(3599)
    assert (cause(), stt()) == (None, "inactive")
    clock.advance(1)
    assert (cause(), stt(), timer_files()) == ("expired", "active", [])
    assert ledger.last_closed().events[-1]["at"] == clock.now


def test_loan_without_a_deadline_ends_only_after_a_reboot(clock, monkeypatch):
    take(seconds=None)
    clock.advance(10**9)
    assert cause() is None
    reboot(monkeypatch)
    assert cause() == "rebooted"


def test_reboot_starts_the_residents(stt, monkeypatch):
    reboot(monkeypatch)
    assert (tick.tick().findings, stt()) == ([], "active")


@pytest.mark.parametrize(
    ("seconds", "floating", "fuse", "wait", "kind"),
    [
        (3600, True, 600, 600, "operator-lost"),
        (None, True, 600, 600, "operator-lost"),
        (3600, True, None, 3600, "operator-lost"),
        (3600, False, 600, 600, "operator-lost"),
        (300, False, 600, 300, "expired"),
    ],
)
def test_burnt_fuse_is_told_from_the_end_of_the_lease(clock, seconds, floating, fuse, wait, kind):
    take(seconds=seconds, floating=floating)
    move_deadline(lease.set_fuse, fuse)
    clock.advance(wait - 1)
    assert cause() is None
    clock.advance(1)
    assert cause() == kind


@pytest.mark.parametrize("event", ["server-lost", "peer-lost"])
def test_lost_watch_ends_the_loan_after_its_grace(watch, clock, event):
    watch("server.service", event)("failed")
    for wait in (1000, GRACE - 1):
        clock.advance(wait)
        assert cause() is None
    clock.advance(1)
    assert cause() == event
    assert events()[1:] == [
        "server.service was lost (server.service is failed)",
        "given back by the node, because server.service was lost (server.service is failed)",
    ]


def test_a_peer_named_operator_does_not_pass_for_a_teardown(watch, clock):
    watch("operator-1.service", "peer-lost")("failed")
    assert cause() is None
    clock.advance(GRACE)
    assert cause() == "peer-lost"
    assert ledger.last_closed().summary()["by_operator"] is False


@pytest.mark.parametrize("released", [False, True], ids=["today", "as-the-release-recorded-it"])
def test_a_teardown_is_known_as_one(watch, released):
    undo.undo()
    book = ledger.last_closed()
    if released:
        del book.loan["by_operator"]
    assert book.summary()["by_operator"] is True


def test_recovery_starts_the_grace_afresh(watch, clock):
    server = watch("server.service")
    for state, wait in (("failed", GRACE), ("active", 1), ("failed", GRACE - 1), ("failed", 1)):
        server(state)
        assert cause() is None
        clock.advance(wait)
    assert "all is well again" in events()
    assert cause() == "server-lost"


def test_grace_runs_on_while_any_watch_fails(watch, clock):
    server, peer = watch("server.service"), watch("peer.service")
    server("failed")
    tick.tick()
    server("active")
    peer("failed")
    clock.advance(GRACE)
    assert tick.tick().released


def test_server_that_was_stopped_on_purpose_is_not_missed(watch, clock):
    watch("server.service")("inactive")
    tick.tick()
    undo.undo(steps=["serve"])
    clock.advance(GRACE)
    assert cause() is None


def test_live_bringup_holds_off_the_grace(watch, clock):
    watch("server.service")("failed")
    tick.tick()
    clock.advance(GRACE - 1)
    move_deadline(lease.renew_for_operator)
    clock.advance(GRACE - 1)
    assert cause() is None
    clock.advance(1)
    assert cause() == "server-lost"


def renewing_after_the_first_look(is_out_of_time):
    looks = []

    def look(book):
        looks.append(is_out_of_time(book))
        if looks == [True]:
            move_deadline(lease.renew_for_operator)
        return looks[-1]

    return look


def test_renewal_between_the_checks_and_the_lock_keeps_the_loan(watch, clock, monkeypatch):
    watch("server.service")
    move_deadline(lease.set_fuse, 600)
    clock.advance(600)
    monkeypatch.setattr(tick, "_is_out_of_time", renewing_after_the_first_look(tick._is_out_of_time))
    assert cause() is None


def test_watch_that_is_undone_during_its_check_is_no_trouble(watch, monkeypatch):
    watch("server.service")
    monkeypatch.setattr(checks, "problem", lambda _: undo.undo(steps=["serve"]) and "it is gone")
    assert (cause(), events()) == (None, ["taken"])


def test_timer_waits_for_a_teardown_and_finishes_one_that_died(stt, clock):
    clock.advance(3600)
    undo.undo(["stop", "files", "residents"], ending=True)
    clock.advance(undo.HANDOVER_SECONDS - 1)
    assert tick.tick() is None
    clock.advance(1)
    outcome = tick.tick()
    assert (outcome.released, outcome.ending, stt()) == (True, "given back by the operator", "active")


@pytest.mark.parametrize("step", [-7200, -10])
@pytest.mark.parametrize("ticks", [True, False], ids=["seen-by-a-tick", "unseen"])
@pytest.mark.parametrize(("fuse", "wait", "kind"), [(None, 3600, "expired"), (600, 600, "operator-lost")])
def test_setting_the_clock_back_lengthens_nothing(armed, clock, step, ticks, fuse, wait, kind):
    move_deadline(lease.set_fuse, fuse)
    clock.step(step)
    clock.advance(wait - 1)
    assert lease.summary(ledger.read())["deadline"] == clock.now + 1
    if ticks:
        assert (cause(), ledger.read().loan["deadline"]) == (None, clock.now + 1)
    clock.advance(1)
    assert cause() == kind


def test_renewal_after_a_step_back_keeps_the_end_of_the_lease(armed, clock):
    move_deadline(lease.set_fuse, 600)
    clock.step(-7200)
    for _ in range(7):
        clock.advance(500)
        move_deadline(lease.renew_for_operator)
        assert cause() is None
    clock.advance(100)
    assert cause() == "expired"


@pytest.mark.parametrize("step", [-7200, 1800])
def test_extension_after_a_step_counts_from_now(armed, clock, step):
    clock.step(step)
    move_deadline(lease.extend, 60)
    clock.step(-3600)
    clock.advance(59)
    assert cause() is None
    clock.advance(1)
    assert cause() == "expired"


def test_setting_the_clock_forward_ends_a_loan_only_if_it_passes_the_deadline(armed, clock):
    for step in (3000, -3000):
        clock.step(step)
        assert cause() is None
    clock.advance(3000)
    assert cause() is None
    clock.step(600)
    assert cause() == "expired"


def test_setting_the_clock_back_lengthens_no_grace(watch, clock):
    watch("server.service")("failed")
    clock.step(1000)
    tick.tick()
    clock.step(-7200)
    clock.advance(GRACE - 1)
    assert cause() is None
    clock.advance(1)
    assert cause() == "server-lost"


def test_setting_the_clock_back_does_not_put_off_an_unfinished_teardown(stt, clock):
    undo.undo(["stop", "files", "residents"], ending=True)
    with ledger.required() as book:
        book.loan["resume_steady"] = clock.steady + undo.HANDOVER_SECONDS
        book.save()
    clock.step(-7200)
    assert tick.tick() is None
    clock.advance(undo.HANDOVER_SECONDS)
    assert tick.tick().released


def test_resident_that_would_not_start_is_retried_at_each_tick(stt, systemd, clock):
    systemd.broken.add("stt.service")
    clock.advance(3600)
    for _ in range(2):
        assert set(ids(tick.tick().findings)) == {"resident-unhealthy"}
        assert systemd.state(layout.TIMER_UNIT) == "active"
    systemd.broken.clear()
    assert (cause(), stt()) == ("expired", "active")
    assert events().count("stt.service did not come back") == 1


@pytest.fixture
def closing(armed, systemd):
    systemd.broken.add(layout.TIMER_UNIT)
    outcome = undo.undo()
    assert (ids(outcome.findings), outcome.released) == (["undo-failed"], False)
    assert (ledger.read(), ledger.last_closed().summary()["outstanding"]) == (None, [layout.TIMER_UNIT])


@pytest.mark.parametrize("finish", [tick.tick, undo.undo], ids=["timer", "teardown"])
def test_closing_loan_is_finished(closing, systemd, finish):
    systemd.broken.clear()
    finish()
    closed = ledger.read(LOAN)
    assert (closed.pending(), ledger.read("closing"), systemd.state(layout.TIMER_UNIT)) == ([], None, "inactive")


def test_new_loan_waits_for_a_closing_one_and_keeps_its_own_timer(closing, systemd):
    with refused("undo-failed", layout.TIMER_UNIT):
        take("20260102-other")
    systemd.broken.clear()
    take("20260102-other")
    assert (cause(), len(timer_files()), systemd.state(layout.TIMER_UNIT)) == (None, 4, "active")
