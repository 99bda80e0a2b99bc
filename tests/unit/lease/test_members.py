"""What node a makes of the other member of its loan."""

import pytest
from stand_ins import LOAN, move_deadline, record, take

from sublet_node import system
from sublet_node.lease import lease, members
from sublet_node.ledger import undo

pytestmark = pytest.mark.usefixtures("systemd", "clock")
FLEET = {"members": {"a": "machine a", "b": "machine b"}, "member": "a", "inventory": "/site"}


def other(open=None, identity="machine b"):
    held = {"member": "b", "open": open, "awaited": {}, "returned": []}
    return {"identity": identity, "loans": {} if open is None else {LOAN: held}}


def command(inventory="/site", in_play=(), **others):
    """The findings of a command that reaches node a and these others."""
    reports = {"a": members.report(inventory), **others}
    findings, news = members.account_for("a", reports, [*reports, *in_play])
    members.note(news)
    return [(each.node, each.message) for each in findings]


def test_missing_member_is_named_with_its_end_until_that_has_passed(clock):
    take(**FLEET)
    [(node, message)] = command()
    assert (node, f"by {system.clock(clock.now + 3600)}" in message) == ("b", True)
    undo.undo()
    clock.advance(3600)
    assert command() == command() == [(node, message)]
    clock.advance(members.MARGIN + 1)
    assert command() == []


@pytest.mark.parametrize("seconds", [60, 86400])
def test_missing_member_keeps_the_end_that_it_had(clock, seconds):
    take(**FLEET)
    first = command()
    move_deadline(lease.extend, seconds)
    clock.advance(1000)
    assert command() == first


@pytest.mark.parametrize("others", [{"b": other(True)}, {"b": other()}, {"renamed": other(True)}])
def test_member_that_is_seen_is_not_missed(others):
    take(**FLEET)
    assert command(**others) == []


def test_name_that_leads_to_another_machine_is_missed():
    take(**FLEET)
    [(_, message)] = command(b=other(identity="machine c"))
    assert "another machine" in message


def test_member_that_was_seen_back_may_leave_the_inventory():
    take(**FLEET)
    undo.undo()
    assert command()
    assert command(b=other(True)) == []
    assert command()
    assert command(b=other(False)) == command() == []


def test_unreachable_member_is_not_reported_twice_but_is_remembered():
    take(**FLEET)
    undo.undo()
    assert command(in_play=["b"]) == []
    assert command("/another site")


def test_another_inventory_answers_only_for_an_open_loan():
    take(**FLEET)
    undo.undo()
    assert command("/another site") == []
    take("20260102-other", **FLEET)
    assert len(command("/another site")) == 1


def test_later_loan_does_not_hide_a_missing_member():
    take(**FLEET)
    undo.undo()
    take("20260102-other", members={"a": "machine a"}, member="a")
    undo.undo()
    assert [node for node, _ in command()] == ["b"]


def test_member_with_no_deadline_is_forgotten_a_week_after_our_return(clock):
    take(seconds=None, **FLEET)
    clock.advance(2 * members.MEMORY)
    undo.undo()
    assert "no deadline" in command()[0][1]
    clock.advance(members.MEMORY + 1)
    assert command() == []


def test_node_that_joins_later_is_a_member_and_none_is_dropped():
    take(**FLEET)
    assert take(**FLEET | {"members": {"a": "machine a", "c": "machine c"}})
    assert sorted(node for node, _ in command()) == ["b", "c"]


def test_earlier_releases_members_are_known_by_its_watches():
    take()
    watch = {"kind": "watch", "phase": "stop", "event": "peer-lost", "grace": 60}
    record(watch | {"name": "Ray on a", "check": {"unit": "ray"}}, watch | {"name": "Ray on b", "check": {"tcp": ""}})
    assert command(b=other(identity="unknown to it")) == []
    assert [node for node, _ in command()] == ["b"]
    undo.undo()
    assert [node for node, _ in command()] == ["b"]
