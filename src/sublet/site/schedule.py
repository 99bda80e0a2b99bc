"""A loan every night: the systemd timer that starts it, and the rule by which a night is skipped."""

import json
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from pathlib import Path

from sublet import paths
from sublet.loan import lease
from sublet_node.findings import refusal
from sublet_node.records import Json

# systemd starts a timer that it missed as soon as the machine wakes.
LATEST_START = timedelta(minutes=15)
NIGHTS = "nights.jsonl"
_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


@dataclass(frozen=True)
class Hours:
    """By the controller's time."""

    at: time
    until: time
    days: tuple[int, ...]  # on which it begins, with 0 for Monday

    @classmethod
    def of(cls, at: str, until: str, days: str | None) -> "Hours":
        hours = cls(_time("--at", at), _time("--until", until), _days(days or "mon..sun"))
        if hours.at == hours.until:
            raise refusal("bad-argument", "--at and --until are the same time", "Give the hours of one night.")
        return hours

    def night(self, now: datetime) -> tuple[datetime, datetime]:
        """The start and the end of the latest that was due."""
        starts = (datetime.combine(now.date() - timedelta(days=ago), self.at) for ago in range(8))
        start = next(each for each in starts if each <= now and each.weekday() in self.days)
        return start, datetime.combine(start.date() + timedelta(days=self.until < self.at), self.until)

    def why_not(self, now: datetime) -> str | None:
        start, end = self.night(now)
        if now - start > LATEST_START or now >= end:
            return f"It was due at {start:%a %Y-%m-%d %H:%M}, and this machine got to it only at {now:%a %H:%M}"
        return None

    def words(self) -> list[str]:
        return ["--at", f"{self.at:%H:%M}", "--until", f"{self.until:%H:%M}", "--days", self.weekdays()]

    def weekdays(self) -> str:
        return ",".join(_DAYS[day].title() for day in self.days)


def _time(flag: str, text: str) -> time:
    with suppress(ValueError):
        if not re.search(r"(?i)-|today|tomorrow", text) and isinstance(
            moment := lease.parse(text, datetime(2001, 1, 1)), datetime
        ):
            return time(moment.hour, moment.minute)
    raise refusal("bad-argument", f"{flag} is {text!r}", "Give a time of day, such as 22:00.")


def _days(text: str) -> tuple[int, ...]:
    found: set[int] = set()
    for span in text.lower().split(","):
        ends = [each.strip()[:3] for each in re.split(r"\.\.|-", span)]
        if len(ends) > 2 or not set(ends) <= set(_DAYS):
            raise refusal("bad-argument", f"--days is {text!r}", "Give days such as Mon..Fri, or Sat,Sun.")
        first, last = _DAYS.index(ends[0]), _DAYS.index(ends[-1])
        found |= {(first + step) % 7 for step in range((last - first) % 7 + 1)}
    return tuple(sorted(found))


def write(folder: Path, trial: str, hours: Hours, flags: Sequence[str]) -> list[Path]:
    """A script, and a service and a timer that name only that script. An earlier schedule of the trial is replaced."""
    name = "sublet-" + re.sub(r"[^\w.-]+", "-", trial, flags=re.ASCII)[:100]
    script, program = folder / f"{name}.sh", Path(sys.executable).with_name("sublet")
    if re.search(r"""["'\\\x00-\x1f]""", str(script)):
        raise refusal("bad-argument", f"systemd cannot name a file in {folder}", "Give another --out.")
    named = str(script).replace("%", "%%").replace("$", "$$")
    command = shlex.join([str(program), "site.night", *hours.words(), *flags])
    texts = {
        script: f"""#!/bin/sh
# Written by site.schedule. Set here any variable that the night needs, such as SSH_AUTH_SOCK.
export PATH={shlex.quote(str(program.parent))}:"$PATH" SUBLET_RUNS={shlex.quote(str(paths.runs()))}
cd {shlex.quote(str(paths.site()))} || exit
exec {command}
""",
        script.with_suffix(".service"): f"""[Unit]
Description=One night's loan for {name}

[Service]
Type=oneshot
ExecStart=/bin/sh "{named}"
# When it is stopped, it gives the nodes back first.
KillMode=mixed
TimeoutStopSec=30min
""",
        script.with_suffix(".timer"): f"""[Unit]
Description=The nightly loan for {name}

[Timer]
OnCalendar={hours.weekdays()} {hours.at:%H:%M}
AccuracySec=1s
# So that a night that was missed is reported. It is not started late.
Persistent=true

[Install]
WantedBy=timers.target
""",
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise refusal("bad-argument", f"The schedule cannot be written: {error}", "Give another --out.") from error
    return list(texts)


def note_skipped(start: datetime, trial: str, why: str) -> None:
    paths.runs().mkdir(parents=True, exist_ok=True)
    with (paths.runs() / NIGHTS).open("a", encoding="utf-8") as file:
        print(json.dumps({"format": 1, "at": int(start.timestamp()), "trial": trial, "why": why}), file=file)


def skipped() -> Iterator[Json]:
    with suppress(FileNotFoundError), (paths.runs() / NIGHTS).open("rb") as file:
        for line in file:
            with suppress(LookupError, TypeError, ValueError):
                night = json.loads(line)
                yield {"at": int(night["at"]), "trial": str(night["trial"]), "why": str(night["why"])}
