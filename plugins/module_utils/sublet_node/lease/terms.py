"""The owner's terms: how long the node may be lent, in which hours, and which GPUs. sublet never writes that file."""

from __future__ import annotations

import difflib
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .. import durations, layout, reading
from ..findings import Finding, Refusal, refusal
from ..records import Json, Loan

ID = "terms-refused"
MOST_BYTES = 64 << 10
DAY = 24 * 60
_TIME = r"(\d\d?)(?:[:.](\d\d))?"
_WINDOW = re.compile(rf"{_TIME}\s*(?:[-\u2013\u2014]|to)\s*{_TIME}")


class Terms(NamedTuple):
    longest: int | None = None
    hours: Sequence[tuple[int, int]] | None = None  # minutes of the day, from and until
    gpus: Sequence[int] | None = None


def read() -> Terms:
    try:
        text = reading.whole(layout.TERMS, MOST_BYTES).decode("utf-8-sig", errors="replace")
    except FileNotFoundError:
        return Terms()
    except OSError as error:
        raise _mistake(f" cannot be read: {error.strerror}") from error
    found: dict[str, Any] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if (line := re.split("[#;]", line)[0].strip().lower()) and not re.fullmatch(r"\[\s*terms\s*\]", line):
            try:
                found |= _setting(line, found)
            except ValueError as error:
                raise _mistake(f", line {number}: {error}") from error
    return Terms(**found)


def _mistake(said: str) -> Refusal:
    return refusal(ID, f"{layout.TERMS}{said}", "Ask the node's owner to correct it.")


def _setting(line: str, earlier: dict[str, Any]) -> dict[str, Any]:
    if not (parts := re.fullmatch(r"([\w-]+)\s*[=:]\s*(.*)", line)):
        raise ValueError(f"{line[:60]!r} is neither [terms] nor KEY = VALUE")
    key, value = parts[1], parts[2].strip("\"' ")
    if key not in _READERS:
        raise ValueError(
            f"there is no key {key[:60]}; did you mean {difflib.get_close_matches(key, _READERS, 1, 0)[0]}?"
        )
    if key in earlier:
        raise ValueError(f"{key} is given twice")
    return {key: _READERS[key](value)}


def _hours(value: str) -> list[tuple[int, int]]:
    windows = []
    for each in value.rstrip(", ").split(","):
        parts = _WINDOW.fullmatch(each.strip())
        first, early, last, late = (int(part or 0) for part in parts.groups()) if parts else (0, 0, 0, 0)
        start, end = first * 60 + early, last * 60 + late
        if start == end or max(start + 1, end) > DAY or max(early, late) > 59:
            raise ValueError(f"{each.strip()[:60]!r} is not a span of hours; write one like 22:00-06:00")
        windows.append((start, end))
    return windows


def _gpus(value: str) -> list[int]:
    listed = re.findall(r"[^\s,\[\]]+", value)
    if value != "none" and not (listed and all(re.fullmatch("[0-9]{1,4}", each) for each in listed)):
        raise ValueError(f"{value[:60]!r} is not a list of GPUs; write one like 0, 1, or none")
    return [int(each) for each in listed if each != "none"]


_READERS = {"longest": durations.seconds, "hours": _hours, "gpus": _gpus}


def _closes(hours: Sequence[tuple[int, int]], now: float) -> int | None:
    """The first moment outside the hours. Minute by minute, so that a change of daylight saving time needs no case."""
    for moment in range(int(now) // 60 * 60, int(now) + 2 * DAY * 60, 60):
        local = time.localtime(moment)
        minute = local.tm_hour * 60 + local.tm_min
        if not any((minute - start) % DAY < ((end - start) % DAY or DAY) for start, end in hours):
            return moment
    return None


def limit(terms: Terms, opened: float, gpus: Sequence[int], now: float) -> tuple[int, str] | None:
    """When a loan of those GPUs must end, which may have passed, and the term that says so."""
    found = []
    if terms.gpus is not None and (others := sorted(set(gpus) - set(terms.gpus))):
        found.append((int(now), f"does not lend GPU {' or '.join(map(str, others))}"))
    if terms.hours and (closes := _closes(terms.hours, now)):
        spans = " and ".join("{:02}:{:02}-{:02}:{:02}".format(*divmod(a, 60), *divmod(b, 60)) for a, b in terms.hours)
        found.append((closes, f"lends this node only in the hours {spans}, by its own time"))
    if terms.longest:
        found.append((int(opened) + terms.longest, f"lends this node for at most {durations.text(terms.longest)}"))
    return min(found, default=None)


def require(loan: Loan) -> None:
    """For a loan that is to begin, to be extended, or to take other GPUs."""
    now = time.time()
    if (found := limit(read(), loan.get("opened", now), loan.get("gpus", []), now)) and found[0] <= now:
        raise Refusal(_refused(found[1]))


def _refused(why: str) -> Finding:
    fix = "Use other GPUs, with sublet_gpus, or ask the owner." if "GPU" in why else "Wait, or ask the owner."
    return Finding(ID, f"The owner {why}", fix)


def apply(loan: Loan) -> None:
    """Cuts the lease, and never lengthens it. With a mistake in the file, the end that the loan has stands."""
    try:
        found = limit(read(), loan.get("opened", time.time()), loan.get("gpus", []), time.time())
    except Refusal:
        return
    if found and ((ends := loan.get("ends", loan.get("deadline"))) is None or ends > found[0]):
        loan["ends"], loan["cut"] = found
        loan["deadline"] = min(found[0], loan.get("deadline") or found[0])


def of_cutting(loan: Loan) -> list[Finding]:
    if not (why := loan.get("cut")):
        return []
    return [Finding("lease-cut", f"The lease was cut short, because the owner {why}", "Nothing.", stops=False)]


def summary(opened: float | None) -> Json:
    """For the controller, which can then refuse before it asks anyone."""
    now = time.time()
    try:
        terms = read()
    except Refusal as mistake:
        return {"mistake": mistake.findings[0].to_json()}
    found = limit(terms, opened or now, [], now)
    return {"gpus": terms.gpus, "seconds": found and found[0] - int(now), "why": found and found[1]}


def findings(summed: Json, gpus: Sequence[int]) -> Iterator[Finding]:
    if "mistake" in summed:
        yield Finding.from_json(summed["mistake"])
    if summed.get("why") and summed["seconds"] <= 0:
        yield _refused(summed["why"])
    if other_gpus := limit(Terms(gpus=summed.get("gpus")), 0, gpus, 0):
        yield _refused(other_gpus[1])
