import socket

import pytest
from stand_ins import LOAN, events, pause, take

from sublet_node import system
from sublet_node.lease import lease, notify, tick
from sublet_node.ledger import ledger, undo

OWNER = undo.Cause("the node's owner", "taken-back")


@pytest.fixture
def lend(systemd, clock, told):
    def lend(command):
        systemd.add("stt.service")
        take(notify=command)
        pause({"name": "stt"})
        told.write_text("")
        clock.advance(3600)

    return lend


@pytest.fixture
def told(tmp_path):
    (tmp_path / "told").touch()
    return tmp_path / "told"


def test_command_learns_what_happened_and_to_which_loan(lend, told):
    line = 'echo "$SUBLET_EVENT|$SUBLET_MESSAGE|$SUBLET_NODE|$SUBLET_LOAN|$SUBLET_OPERATOR" >> "$0"'
    lend(["sh", "-c", line, str(told)])
    tick.tick()
    message = "given back by the node, at the end of the lease"
    assert told.read_text() == f"expired|{message}|{socket.gethostname()}|{LOAN}|ada@desk\n"


def test_each_event_is_told_once_however_often_the_node_retries(lend, told, systemd):
    lend(f"echo $SUBLET_EVENT >> {told}")
    systemd.broken.add("stt.service")
    for _ in range(3):
        assert not tick.tick().released
    assert told.read_text().split() == ["expired", "resident-down"]


@pytest.mark.parametrize(("cause", "expected"), [(undo.OPERATOR, "ended\n"), (OWNER, "taken-back\n")])
def test_an_ordinary_end_has_an_event_of_its_own(lend, told, cause, expected):
    lend(f"echo $SUBLET_EVENT >> {told}")
    assert undo.undo(cause=cause).released
    assert told.read_text() == expected


@pytest.mark.parametrize(
    ("command", "why"),
    [("echo no network >&2; exit 1", "status 1"), (["no-such"], "status 127"), (["sleep", "60"], "status 124")],
    ids=["fails", "missing", "hangs"],
)
def test_failing_command_is_noted_and_holds_nothing(lend, monkeypatch, command, why):
    monkeypatch.setattr(notify, "SECONDS", 0.01 if "sleep" in command else 60)
    lend(command)
    outcome = tick.tick()
    assert (outcome.findings, outcome.released) == ([], True)
    assert events()[-1].startswith("sublet_notify failed for expired")
    assert why in events()[-1]


def test_residents_are_back_before_the_owner_is_told(lend, systemd, monkeypatch):
    lend(["tell"])
    states, run = [], system.run

    def spy(argv, *more, **options):
        if argv == ["tell"]:
            states.append(systemd.state("stt.service"))
        return run(argv, *more, **options)

    monkeypatch.setattr(system, "run", spy)
    tick.tick()
    assert set(states) == {"active"}


def test_command_that_fails_at_first_is_tried_again(lend, told, tmp_path):
    lend(f"test -e {tmp_path}/up && echo $SUBLET_EVENT >> {told} || ! : > {tmp_path}/up")
    (tmp_path / "up").unlink()
    tick.tick()
    assert told.read_text() == "expired\n"


def test_the_owner_is_told_of_the_start_and_of_an_extension(systemd, clock, told):
    take(notify=f'echo "$SUBLET_EVENT: $SUBLET_MESSAGE" >> {told}')
    with ledger.required() as book:
        lease.change(book, lambda loan: lease.extend(loan, 7200), False, "deadline moved", "extended")
    said = told.read_text()
    tick.tick()
    assert told.read_text() == said
    assert said.splitlines() == [
        f"began: lent to ada@desk for trial demo until {system.clock(clock.now + 3600)}; sublet-node says more",
        f"extended: deadline moved; it is held until {system.clock(clock.now + 7200)}",
    ]


def test_without_a_command_the_terminals_are_told(lend, program, told):
    lend(None)
    program("wall", f'echo "$1" >> {told}')
    assert tick.tick().released
    assert told.read_text() == "sublet: given back by the node, at the end of the lease\n"
