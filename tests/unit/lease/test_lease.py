"""Taking a node, and its deadline."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from faults import Disk
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from stand_ins import LOAN, command_entry, events, ledger_path, move_deadline, record, refused, take, timer_files

from sublet_node import layout, system
from sublet_node.findings import Refusal
from sublet_node.lease import lease, tick
from sublet_node.ledger import ledger, undo

pytestmark = pytest.mark.usefixtures("systemd", "clock")


@pytest.fixture
def left(clock):
    return lambda: (deadline := ledger.read().loan["deadline"]) and deadline - clock.now


def test_taking_arms_the_timer(systemd, left):
    assert take(seconds=3600)
    assert (left(), systemd.state(layout.TIMER_UNIT), len(timer_files())) == (3600, "active", 4)
    assert undo.undo().released
    assert (systemd.state(layout.TIMER_UNIT), timer_files()) == ("inactive", [])


def test_taking_the_same_loan_again_changes_nothing(armed):
    before = ledger_path().read_bytes()
    assert take(seconds=5) is False
    assert ledger_path().read_bytes() == before


def test_taking_again_mends_the_timer(armed, systemd):
    systemd.add(layout.TIMER_UNIT, "inactive")
    Path(layout.COMMAND).write_text("an earlier release")
    assert take()
    assert (systemd.state(layout.TIMER_UNIT), Path(layout.COMMAND).read_text()) == ("active", "the command")


@pytest.mark.parametrize("tidy", [undo.undo, tick.tick], ids=["teardown", "timer"])
def test_loan_whose_timer_will_not_start_is_not_opened(systemd, tidy):
    systemd.broken.add("enable")
    with refused("task-failed", "timer did not start"):
        take()
    assert ledger.read() is None
    tidy()
    assert timer_files() == []


def test_another_loan_is_refused_with_its_holder_and_deadline(armed, clock):
    with refused("loan-held", "ada@desk", "demo", f"until {system.clock(clock.now + 3600)}"):
        take("20260102-other", arm=lambda: pytest.fail("it armed"))


def test_of_racing_loans_exactly_one_wins():
    def wins(number):
        with suppress(Refusal):
            return take(f"{number}-racer") and f"{number}-racer"

    with ThreadPoolExecutor(6) as pool:
        assert list(filter(None, pool.map(wins, range(6)))) == [ledger.read().loan["id"]]


def test_ended_loan_cannot_be_opened_again_but_a_new_one_can(armed):
    undo.undo()
    with refused("loan-held", "has left loan"):
        take()
    take("20260102-other")
    assert (ledger.read().loan["id"], ledger.last_closed().loan["id"]) == ("20260102-other", LOAN)


def test_loan_that_is_ending_is_neither_taken_nor_extended(armed):
    record(command_entry("stuck", "exit 1", "cleanup"))
    undo.undo()
    with refused("loan-held", "being given back"):
        take()
    with refused("loan-held", "being given back"):
        move_deadline(lease.extend, 60)


@pytest.mark.parametrize(("floating", "expected"), [(True, 3600), (False, 2600)])
def test_renewal_moves_only_a_floating_lease(clock, left, floating, expected):
    take(seconds=3600, floating=floating)
    clock.advance(1000)
    assert move_deadline(lease.renew_for_operator) == floating
    assert left() == expected


@pytest.mark.parametrize("seconds", [86400, None])
def test_fuse_keeps_the_deadline_close_through_a_long_load(clock, left, seconds):
    take(seconds=seconds, floating=True)
    move_deadline(lease.set_fuse, 600)
    for _ in range(4):
        clock.advance(450)
        assert left() == 150
        move_deadline(lease.renew_for_operator)
    move_deadline(lease.start_counting)
    assert left() == seconds


def test_putting_out_the_fuse_gives_back_the_full_lease(left):
    take(seconds=3600)
    move_deadline(lease.set_fuse, 600)
    move_deadline(lease.set_fuse, None)
    assert left() == 3600


def test_short_lease_leaves_time_for_a_renewal_until_the_answer(left):
    take(seconds=5, floating=True)
    assert left() == lease.SHORTEST_RENEWAL
    move_deadline(lease.start_counting)
    assert left() == 5


def test_only_the_first_answer_starts_the_count(clock, left):
    take(seconds=3600, floating=True)
    move_deadline(lease.start_counting)
    clock.advance(1000)
    for how in ((lease.set_fuse, 600), (lease.renew_for_operator,), (lease.start_counting,)):
        move_deadline(*how)
    assert left() == 2600


@pytest.mark.parametrize("seconds", [30, 7200, None])
def test_extension_puts_out_the_fuse_and_outlasts_the_bringup(left, seconds):
    take(seconds=3600, floating=True)
    move_deadline(lease.set_fuse, 600)
    move_deadline(lease.extend, seconds)
    move_deadline(lease.renew_for_operator)
    move_deadline(lease.start_counting)
    assert left() == seconds


def test_extension_is_noted_unless_it_is_a_dry_run(armed, left):
    for dry_run, expected in ((True, (3600, "taken")), (False, (None, "moved; it is held until teardown"))):
        with ledger.required() as book:
            assert lease.change(book, lambda loan: lease.extend(loan, None), dry_run, "moved")
        assert (left(), events()[-1]) == expected


def test_deadline_moves_on_a_full_disk(armed, left):
    with Disk().failing("disk fills"):
        move_deadline(lease.extend, 7200)
    assert left() == 7200


MOVES = st.sampled_from(
    [(lease.renew_for_operator,), (lease.start_counting,), (lease.set_fuse, 600), (lease.set_fuse, None)]
)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seconds=st.integers(1, 2000), moves=st.lists(st.tuples(st.integers(0, 500), MOVES), max_size=8))
def test_clock_time_is_never_exceeded(clock, seconds, moves):
    ends = clock.now + seconds
    loan = {"lease": seconds, "floating": False, "ends": ends, "deadline": ends, "fuse": None}
    for wait, (how, *arguments) in moves:
        clock.advance(wait)
        how(loan, *arguments)
        assert loan["deadline"] == (min(ends, clock.now + 600) if loan["fuse"] else ends)
