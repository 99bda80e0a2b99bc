"""What anyone on the node can see of its loan."""

from pathlib import Path

import pytest
from stand_ins import move_deadline, pause, take

from sublet_node import layout, system
from sublet_node.lease import lease, notice, tick
from sublet_node.ledger import undo


@pytest.fixture(autouse=True)
def node(systemd, clock):
    Path(layout.ON_PATH).parent.mkdir(parents=True)
    systemd.add("stt.service")


def test_it_follows_the_loan_and_goes_with_it(clock):
    assert notice.posted() == notice.NOT_LENT
    take()
    assert "Nothing is paused." in notice.posted()
    pause({"name": "stt"})
    move_deadline(lease.extend, 7200)
    assert notice.posted().splitlines()[:3] == [
        "This machine is lent to ada@desk, for the model trial demo.",
        f"It is lent until {system.clock(clock.now + 7200)}.",
        "Paused meanwhile: stt.",
    ]
    assert f"{layout.ON_PATH} give-back" in " ".join(notice.posted().split())
    assert Path(layout.NOTICE).stat().st_mode & 0o777 == 0o644
    assert undo.undo().released
    assert notice.posted() == notice.NOT_LENT
    assert not Path(layout.ON_PATH).exists() and not Path(layout.NOTICE).parent.exists()


def test_a_name_cannot_steer_the_owners_terminal():
    take(trial="a\x1b[2J\nb")
    assert "trial a [2J b." in notice.posted()


def test_a_command_of_that_name_that_is_the_owners_stays():
    Path(layout.ON_PATH).write_text("theirs")
    take()
    tick.tick()
    assert undo.undo().released
    assert Path(layout.ON_PATH).read_text() == "theirs"


def test_with_nowhere_to_put_the_command_the_loan_goes_on():
    Path(layout.ON_PATH).parent.rmdir()
    take()
    assert f"{layout.COMMAND} give-back" in " ".join(notice.posted().split())
    assert undo.undo().released
