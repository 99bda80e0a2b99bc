"""Services that nobody declared, and that fell when a resident was stopped. They are restored like residents."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from .. import clock, system
from ..ledger import kinds, ledger
from ..records import Entry
from . import containers, supervisors, units

# How long after the last stop a service that ends by itself is put down to us.
WINDOW_SECONDS = 120
_TIMEOUT = 300
_TIES = ("After", "Wants", "Environment")
_PASSING = re.compile(r"sublet-.*|(user|user-runtime-dir|getty|serial-getty)@.*|[0-9a-f]{64}.*")
# `docker stop` ends a container in one of these ways.
_STOPPED_ON_PURPOSE = (0, 137, 143)


def running_units(user: str | None) -> list[str]:
    listed = system.systemctl("list-units", "--plain", "--no-legend", "--type=service,socket,timer,path", user=user)
    if listed.returncode:
        raise OSError(system.complaint(listed))
    rows = map(str.split, listed.stdout.splitlines())
    return [name for name, _, state, *_ in rows if state == "active" and not _PASSING.fullmatch(name)]


def _running(manager: str, user: str | None) -> list[str]:
    """A container that something else runs comes back, or not, with that."""
    if manager == "systemd":
        listed = running_units(user)
        # Such an instance serves one connection, and cannot be started without it.
        return [name for name in listed if "@" not in name or f"{name.partition('@')[0]}.socket" not in listed]
    found = containers.running(manager, user)
    return [each.name for each in found if not (supervisors.orchestrator_of(each) or supervisors.unit_of(each, user))]


def watch(name: str, paused: Sequence[Entry], users: Iterable[str], settle: int) -> Entry:
    """Lists what runs now and should stay up, by its manager (systemd or an engine) and its user."""
    leaving = {(each.get("engine", "systemd"), each.get("user"), each["name"]) for each in paused}
    managers = {("systemd", user) for user in (None, *users)} | {(engine, None) for engine in containers.in_use()}
    running = []
    for manager, user in sorted(managers | {each[:2] for each in leaving}, key=str):
        with suppress(OSError):
            running.append([manager, user, [e for e in _running(manager, user) if (manager, user, e) not in leaving]])
    ports = {address.rpartition(":")[2] for each in paused for address in each.get("ports", [])}
    ties = sorted({each["name"] for each in paused} | ports)
    beside = {"running": running, "ties": ties, "since": time.monotonic(), "until": clock.steady() + WINDOW_SECONDS}
    return {"kind": "watch", "phase": "files", "name": name, "beside": beside, "settle": settle}


def adopt(book: ledger.Ledger, just_stopped: bool = False) -> bool:
    """Under the lock. Later than `just_stopped`, one that its owner has stopped is left so. Whether any had fallen."""
    changed = False
    watches = [each for each in book.pending() if "beside" in each and book.loan["boot_id"] == system.boot_id()]
    # An earlier stop's list is stale by now.
    for entry in sorted(watches, key=lambda each: each["beside"]["since"])[-1 if just_stopped else 0 :]:
        beside = entry["beside"]
        if just_stopped and clock.steady() > beside["until"] - WINDOW_SECONDS / 2:
            beside["until"], changed = clock.steady() + WINDOW_SECONDS, True
        for manager, user, names in beside["running"] if clock.steady() <= beside["until"] else []:
            with suppress(OSError):
                if manager == "systemd":
                    fallen = list(_fallen_units(user, names, beside, just_stopped))
                else:
                    fallen = list(_fallen_containers(manager, user, names, just_stopped))
                for start, check in fallen:
                    names.remove(start["name"])
                    _record(book, entry["step"], user, {**start, "settle": entry["settle"]}, check)
                    changed = True
    return changed


def _record(book: ledger.Ledger, step: str, user: str | None, start: Entry, check: dict[str, Any]) -> None:
    owner: Entry = {"user": user} if user else {}
    shared = Entry(phase="residents", name=start["name"], resident=start["name"], logs=start["logs"]) | owner
    if kinds.key({**shared, **start}) not in map(kinds.key, book.pending()):
        book.add(step, [shared | start, shared | Entry(kind="check", check={**check, **owner}, timeout=_TIMEOUT)])
        book.note(f"{kinds.label(shared)} stopped along with the residents, and will be started again")


def _fallen_units(
    user: str | None, names: list[str], beside: dict[str, Any], just_stopped: bool
) -> Iterator[tuple[Entry, dict[str, Any]]]:
    for name in sorted(set(names) - set(running_units(user))):
        unit = system.unit(name, "TriggeredBy", "Type", *_TIES, *units.PROPERTIES, user=user)
        has_failed = unit["ActiveState"] == "failed"
        wakes_on_demand = unit.get("TriggeredBy") or unit.get("Type") == "dbus"
        if units.means_to_run(unit, user) or wakes_on_demand or any(units.why_it_could_not_return(unit, user)):
            continue
        was_stopped = _was_stopped(name, user, beside["since"])
        if not (has_failed or was_stopped or _is_meant_to_stay_up(unit, beside.get("ties", []))):
            continue
        if just_stopped or was_stopped is False:
            is_sure = just_stopped and bool(has_failed or was_stopped)
            logs = f"journalctl {'--user-unit' if user else '-u'} {name}"
            start = Entry(kind="unit", name=name, state="running", fell="surely" if is_sure else "perhaps", logs=logs)
            yield start, {"unit": name, "may_finish": not (is_sure or has_failed)}


def _is_meant_to_stay_up(unit: units.Unit, ties: Sequence[str]) -> bool:
    """Or at least it names a resident or a resident's port. A backup that has just finished must not be run again."""
    said = " ".join(unit.get(key, "") for key in _TIES) + " " + unit.get("ExecStart", "").partition("ignore_errors")[0]
    is_tied = any(re.search(rf"\b{re.escape(tie)}\b", said) for tie in ties)
    return is_tied or unit.get("UnitFileState") == "enabled" or unit.get("Restart", "no") != "no"


def _was_stopped(name: str, user: str | None, since: float) -> bool | None:
    """Whether systemd was asked to stop it, as against its ending by itself; None if the journal cannot say."""
    match = f"{'USER_UNIT' if user else 'UNIT'}={name}"
    done = system.run(["journalctl", "--quiet", "--boot", "--lines=1", "--output=json", match, "JOB_TYPE=stop"])
    with suppress(LookupError, ValueError):
        if done.returncode == 0:
            return bool(done.stdout) and int(json.loads(done.stdout)["__MONOTONIC_TIMESTAMP"]) / 1e6 >= since
    return None


def _fallen_containers(
    engine: str, user: str | None, names: list[str], just_stopped: bool
) -> Iterator[tuple[Entry, dict[str, Any]]]:
    for each in containers.inspect(engine, user, sorted(set(names) - set(containers.names(engine, user)))):
        if not each.running and (just_stopped or each.exit_status not in _STOPPED_ON_PURPOSE):
            start: Entry = {"kind": "container", "name": each.name, "engine": engine, "fell": "perhaps"}
            yield {**start, "logs": f"{engine} logs {each.name}"}, {"container": each.name, "engine": engine}
