"""A lease as the operator writes it."""

import time
from datetime import datetime

import pytest
from stand_ins import refused

from sublet.loan import lease

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"
HOUR = 3600


@pytest.fixture(autouse=True)
def it_is():
    """Sets the controller's wall clock, which is in Berlin."""

    class Frozen(datetime):
        @classmethod
        def now(cls):
            return cls.fromisoformat(cls.moment)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", BERLIN)
        time.tzset()
        patch.setattr(lease, "datetime", Frozen)
        Frozen.moment = "2027-01-15 12:00"
        yield lambda moment: setattr(Frozen, "moment", moment)
    time.tzset()


@pytest.mark.parametrize(
    ("text", "seconds"), [("45s", 45), ("90m", 5400), ("1h 30M", 5400), ("1.5h", 5400), ("2d", 172800), ("None", None)]
)
def test_lengths(text, seconds):
    assert (lease.seconds_left(text), lease.is_clock_time(text), lease.pinned(text)) == (seconds, False, text)


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("18:30", 6.5),
        (" 18:30:36 ", 6.51),
        ("6:30 PM", 6.5),
        ("8am", 20),
        ("12am", 12),
        ("12:30pm", 0.5),
        ("12:00", 24),
        ("today 13:00", 1),
        ("tomorrow 13:00", 25),
        ("2027-01-16 08:00", 20),
        ("2027-01-15T12:00Z", 1),
        ("2027-01-15 12:00-05:00", 6),
    ],
)
def test_clock_times_from_noon(text, hours):
    assert (lease.seconds_left(text), lease.is_clock_time(text)) == (round(hours * HOUR), True)


@pytest.mark.parametrize(("evening", "hours"), [("2027-03-27 20:00", 11), ("2027-10-30 20:00", 13)])
def test_night_in_which_the_clocks_change_still_ends_at_eight(it_is, evening, hours):
    it_is(evening)
    assert lease.seconds_left("08:00") == hours * HOUR
    assert lease.seconds_left("12h") == 12 * HOUR


def test_pinned_time_does_not_become_tomorrows(it_is):
    pinned = lease.pinned("18:30")
    assert pinned == "2027-01-15T18:30:00+01:00"
    it_is("2027-01-15 18:31")
    with refused("bad-argument", "2027-01-15 18:30", "has passed"):
        lease.seconds_left(pinned)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("today 11:00", "has passed"),
        ("2026-01-01 08:00", "has passed"),
        ("2030-01-01 08:00", "more than a year away"),
        ("24:00", "not a time of day"),
        ("18:60", "not a time of day"),
        ("13pm", "not a time of day"),
        ("0am", "not a time of day"),
        ("2027-02-30 08:00", "not a time"),
        ("2027-01-31", "not a time"),
        ("01/02/2027", "not a time"),
        ("18:30 UTC", "not a time"),
        ("-1h", "is not"),
        ("18", "not a duration"),
        ("", "not a duration"),
        ("0s", "between a second and a year"),
    ],
)
def test_bad_lease_is_refused_with_the_forms_that_work(text, cause):
    with refused("bad-argument", cause, "90m", "18:30"):
        lease.seconds_left(text)
