"""The owner's terms, as the node reads and keeps them."""

import time
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from stand_ins import events, ids, move_deadline, refused, take

from sublet_node import layout
from sublet_node.lease import lease, terms, tick
from sublet_node.ledger import ledger

HOUR = 3600
USUAL = "[terms]\nlongest = 8h\nhours = 22:00-06:00\ngpus = 0, 1\n"


def write(content):
    Path(layout.TERMS).parent.mkdir(exist_ok=True)
    Path(layout.TERMS).write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.fixture
def at(systemd, clock, monkeypatch):
    """Sets the node's time, in Berlin."""

    def set_clock(text):
        clock.now = int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo("Europe/Berlin")).timestamp())

    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield set_clock
    time.tzset()


@pytest.mark.parametrize(
    "saved",
    [
        USUAL,
        "\ufeff" + USUAL.replace("\n", "\r\n"),
        "# Geschäftszeiten\n".encode("latin-1") + USUAL.encode(),
        "  Longest: 8h ; a night\n\n\thours='22 \u2013 6'  # not by day\ngpus = [0 1]",
    ],
)
def test_a_file_as_people_save_it(saved):
    write(saved)
    assert terms.read() == (8 * HOUR, [(22 * 60, 6 * 60)], [0, 1])


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("hour = 22-6", "did you mean hours?"),
        ("hours = 25:00-06:00", "not a span of hours"),
        ("hours = 22:00", "not a span of hours"),
        ("hours =", "not a span of hours"),
        ("gpus = first", "not a list of GPUs"),
        ("gpus =", "not a list of GPUs"),
        ("longest = 4h", "given twice"),
        ("[term]", "neither [terms] nor"),
    ],
)
def test_a_mistake_refuses_the_loan_and_names_its_line(systemd, line, said):
    write(f"[terms]\nlongest = 8h\n{line}\n")
    with refused("terms-refused", "terms.ini, line 3", said):
        take()
    assert ledger.read() is None
    assert ids(terms.findings(terms.summary(None), [0])) == ["terms-refused"]


@pytest.mark.parametrize(
    ("begins", "hours", "lasts"),
    [
        ("2027-01-09 23:00", "22:00-06:00", 7),
        ("2027-03-27 23:00", "22:00-06:00", 6),
        ("2027-10-30 23:00", "22:00-06:00", 8),
        ("2027-03-27 23:00", "22:00-02:30", 3),  # There is no 02:30 that night.
        ("2027-01-09 23:00", "20:00-24:00, 00:00-05:00", 6),
        ("2027-01-09 12:00", "22:00-06:00, 12:00-13:00", 1),
    ],
)
def test_the_node_leaves_when_its_hours_end(at, clock, begins, hours, lasts):
    at(begins)
    write(f"hours = {hours}")
    take(seconds=None)
    clock.advance(lasts * HOUR - 1)
    assert tick.tick() is None
    clock.advance(1)
    assert tick.tick().released
    assert "its owner lends this node only in the hours" in events()[-1]


@pytest.mark.parametrize(
    ("now", "gpus", "said"), [("06:00", [0], "22:00-06:00"), ("21:59", [0], "hours"), ("23:00", [1, 2], "GPU 2")]
)
def test_other_hours_and_gpus_are_refused_by_the_node_and_by_the_controller(at, now, gpus, said):
    at(f"2027-01-09 {now}")
    write(USUAL)
    with refused("terms-refused", said):
        take(gpus=gpus)
    assert ids(terms.findings(terms.summary(None), gpus)) == ["terms-refused"]


def test_neither_an_extension_nor_a_renewal_passes_the_longest(systemd, clock):
    write("longest = 2h")
    end = clock.now + 2 * HOUR
    take(seconds=HOUR, floating=True)
    clock.advance(HOUR * 1.5)
    move_deadline(lease.renew)
    assert ledger.read().loan["deadline"] == end
    move_deadline(lease.extend, None)
    assert (ledger.read().loan["deadline"], ids(terms.of_cutting(ledger.read().loan))) == (end, ["lease-cut"])
    move_deadline(lease.extend, 60)
    assert terms.of_cutting(ledger.read().loan) == []


@pytest.mark.parametrize("changed", ["gpus = 1", "gpus = none", "longest = 10m", "hours = 22:00-23:10"])
def test_terms_that_change_during_a_loan_end_it(at, clock, changed):
    at("2027-01-09 23:00")
    take(gpus=[0])
    clock.advance(900)
    assert tick.tick() is None
    write(changed)
    assert tick.tick().released


def test_a_mistake_during_a_loan_keeps_its_end_and_refuses_more(systemd, clock):
    write("longest = 30m")
    take()
    write("longest = 3 huors")
    assert tick.tick() is None
    with refused("terms-refused", "line 1"):
        move_deadline(lease.extend, HOUR)
    clock.advance(1800)
    assert tick.tick().released


def test_another_trial_of_the_loan_cannot_take_other_gpus(systemd, clock):
    write("gpus = 0")
    take(gpus=[0])
    with refused("terms-refused", "GPU 1"):
        take(gpus=[0, 1])
    assert tick.tick() is None
