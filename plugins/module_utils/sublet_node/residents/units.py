"""What systemd's properties say of a resident's unit: whether it means to run, and whether it could start again."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator

from .. import system

Unit = dict[str, str]

PROPERTIES = (
    *("Job", "Restart", "NRestarts", "ActiveEnterTimestampMonotonic", "TimeoutStartUSec", "TimeoutStopUSec"),
    *("Transient", "RefuseManualStart", "RefuseManualStop", "UnitFileState", "NeedDaemonReload", "FragmentPath"),
    *("ExecStart", "WorkingDirectory", "EnvironmentFiles", "User", "DynamicUser", "RootDirectory", "RootImage"),
    *("Requires",),
)
# For a unit that sets no limit of its own.
LONGEST_WAIT = 3600
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400, "w": 604800, "month": 2.6e6, "y": 3.2e7}


def seconds(span: str) -> float:
    """From a time span as systemctl shows it, such as 1min 30s."""
    if span == "infinity":
        return LONGEST_WAIT
    return sum(float(number) * _SECONDS[name] for number, name in re.findall(r"([\d.]+)([a-z]+)", span))


def stop_seconds(unit: Unit) -> int:
    """ExecStop, the signal and ExecStopPost may each take the whole of its limit."""
    span = unit.get("TimeoutStopUSec", "")
    return round(seconds(span) * (1 if span == "infinity" else 3)) + 30


def means_to_run(unit: Unit, user: str | None) -> bool:
    """In the middle of a restart it is `deactivating`, and with a stop in the queue it is still `active`."""
    if unit.get("Job"):
        listed = system.systemctl("list-jobs", "--no-legend", "--plain", "--", unit["Id"], user=user).stdout.split()
        if job := next(iter(listed[2:]), None):
            return job != "stop"
        unit = system.unit(unit["Id"], "Restart", user=user)
    if unit["ActiveState"] == "deactivating":
        return unit.get("Restart", "no") != "no"
    return unit["ActiveState"] in system.RUNNING


def is_restless(unit: Unit) -> bool:
    """systemd keeps restarting it as it is, so doing that after the loan is no news."""
    age = time.monotonic() - int(unit.get("ActiveEnterTimestampMonotonic", 0)) / 1e6
    return int(unit.get("NRestarts") or 0) > 1 and (age < 60 or unit["ActiveState"] != "active")


def await_stopped(name: str, user: str | None, patience: float) -> None:
    deadline = time.monotonic() + patience
    while system.unit(name, user=user)["ActiveState"] == "deactivating" and time.monotonic() < deadline:
        time.sleep(0.5)


def why_it_could_not_return(unit: Unit, user: str | None) -> Iterator[tuple[str, str]]:
    """Each reason, and what its owner could do about it."""
    if unit.get("Transient") == "yes":
        yield "is transient", "give it a unit file"
    elif unit["LoadState"] == "masked" or unit.get("UnitFileState", "").startswith("masked"):
        yield "is masked", "unmask it"
    elif unit["LoadState"] != "loaded" or system.is_missing(unit.get("FragmentPath", "")):
        yield "has a unit file that is missing or wrong", "correct that file"
    for verb in ("Start", "Stop"):
        if unit.get(f"RefuseManual{verb}") == "yes":
            yield f"has RefuseManual{verb}=yes", "remove that setting"
    if (
        (owner := unit.get("User"))
        and unit.get("DynamicUser") != "yes"
        and not (owner.isdecimal() or system.account(owner))
    ):
        yield f"runs as {owner}, who no longer exists", "make that user again"
    if not (unit.get("RootDirectory") or unit.get("RootImage")):
        for path in filter(system.is_missing, _files_needed(unit)):
            yield f"needs {path}, which is missing", "put that back"
    for name in (each for each in unit.get("Requires", "").split() if each.endswith((".service", ".socket"))):
        if (state := system.unit(name, user=user)["LoadState"]) in ("masked", "not-found"):
            yield f"requires {name}, which is {state.replace('-', ' ')}", "correct that unit"


def _files_needed(unit: Unit) -> list[str]:
    return [
        *re.findall(r"path=(/.*?) ; argv", unit.get("ExecStart", "")),
        *re.findall(r"^(/[^*?]*) \(ignore_errors=no\)", unit.get("EnvironmentFiles", "")),
        unit.get("WorkingDirectory", ""),
    ]
