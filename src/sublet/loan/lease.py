"""A lease as people write it: a duration, a clock time, or none."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from sublet_node import durations
from sublet_node.findings import refusal

_CLOCK = re.compile(
    r"(?:(?P<day>today|tomorrow) +)?(?P<hour>\d\d?)(?::(?P<minute>\d\d))?(?::(?P<second>\d\d))? *(?P<half>am|pm)?"
)
_FORMS = 'Give a duration like 90m or 1h30m, a time like 18:30 or "2027-01-31 08:00", or none.'


def parse(text: Any, now: datetime | None = None) -> int | datetime | None:
    """Seconds; a moment, by the controller's time zone unless it names one; or None, to serve until teardown."""
    said = str(text).strip()
    if said.lower() == "none":
        return None
    if (clock := _CLOCK.fullmatch(said.lower())) and (clock["minute"] or clock["half"]):
        return _next(clock, now or datetime.now()).astimezone()
    if re.match(r"\d{4}-\d\d-\d\d[ T]\d", said):
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(said).astimezone()
    if re.search(r"[:/-]", said):
        raise ValueError(f'{text!r} is not a time; write one like 18:30 or "2027-01-31 08:00"')
    return durations.seconds(text)


def _next(clock: re.Match[str], now: datetime) -> datetime:
    hour, minute, second = (int(clock[part] or 0) for part in ("hour", "minute", "second"))
    if not (1 <= hour <= 12 if clock["half"] else hour < 24) or max(minute, second) > 59:
        raise ValueError(f"{clock[0]!r} is not a time of day")
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "pm")
    moment = now.replace(hour=hour, minute=minute, second=second, microsecond=0)
    return moment + timedelta(days=clock["day"] == "tomorrow" or (not clock["day"] and moment <= now))


def _read(text: str) -> int | datetime | None:
    try:
        return parse(text)
    except ValueError as error:
        raise refusal("bad-argument", f"The lease {error}", _FORMS) from error


def is_clock_time(text: str) -> bool:
    return isinstance(_read(text), datetime)


def pinned(text: str) -> str:
    """With its date, so that 18:30 does not become tomorrow's while the weights are staged."""
    read = _read(text)
    return read.isoformat() if isinstance(read, datetime) else text


def seconds_left(text: str) -> int | None:
    """Nodes are given this and not the time, since their clocks may differ from the controller's."""
    read = _read(text)
    if not isinstance(read, datetime):
        return read
    left = round(read.timestamp() - datetime.now().timestamp())
    if not 1 <= left <= durations.LONGEST:
        when = "has passed" if left < 1 else "is more than a year away"
        raise refusal("bad-argument", f"The lease would end at {read:%Y-%m-%d %H:%M %Z}, which {when}", _FORMS)
    return left
