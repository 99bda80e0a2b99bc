"""The owner's services: how they are declared, and how they are."""

from __future__ import annotations

import graphlib
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .. import system
from ..findings import Finding, Refusal
from ..ledger import checks
from ..records import Entry, Loan
from . import containers, scripts

Resident = dict[str, Any]

_UNIT_TYPES = ("service", "socket", "timer", "path", "target", "mount", "automount", "swap", "slice", "scope")
_KINDS = {"unit": "unit", "container": "container", "compose": "compose", "stop": "command"}


def kind_of(resident: Resident) -> str:
    return next((kind for key, kind in _KINDS.items() if resident.get(key)), "unit")


def unit_of(resident: Resident) -> str:
    name = str(resident.get("unit") or resident["name"])
    return name if name.rpartition(".")[2] in _UNIT_TYPES and "." in name else f"{name}.service"


def in_the_way(declared: Sequence[Resident], gpus: Sequence[int] | None) -> list[Resident]:
    """Of a trial on those GPUs, with those that need one of them. With None, all are.

    One that names no GPUs may be on any, unless it needs others: it then goes as they do.
    """
    by_name = {each["name"]: each for each in declared}

    def stops(resident: Resident) -> bool:
        needed = [by_name[name] for name in resident.get("needs") or [] if name in by_name]
        own = not needed if resident.get("gpus") is None else bool(set(resident["gpus"]) & set(gpus or ()))
        return own or bool(resident.get("ray")) or any(map(stops, needed))

    return [each for each in declared if gpus is None or stops(each)]


def declared_check(resident: Resident) -> checks.Check:
    return {key: value for key, value in (resident.get("check") or {}).items() if value is not None}


def as_owner(resident: Resident) -> Entry:
    return {"user": resident["user"]} if resident.get("user") else {}


def alive_check(resident: Resident) -> checks.Check:
    """Whether a resident with stop and start commands is running."""
    return (
        {"running": resident["running"], **as_owner(resident)} if resident.get("running") else declared_check(resident)
    )


def script_entry(resident: Resident) -> Entry:
    """How the ledger knows a resident with stop and start commands. Its check is a `witness` beside its test."""
    return {
        "kind": "command",
        "name": resident["name"],
        "argv": system.shell(resident["start"]),
        "launches": True,
        "stop": system.shell(resident["stop"]),
        "unless": alive_check(resident),
        "witness": declared_check(resident) if resident.get("running") else {},
        **as_owner(resident),
    }


def logs_of(resident: Resident) -> str:
    """Where its owner would look."""
    kind = kind_of(resident)
    if kind == "unit":
        return f"journalctl {'--user-unit' if resident.get('user') else '-u'} {unit_of(resident)}"
    return f"journalctl -t {system.JOURNAL_TAG}" if kind == "command" else "the container's logs"


def containers_of(resident: Resident) -> tuple[str, list[containers.Container]]:
    """With no engine named, the first that has them. Raises OSError if one that might have them cannot say."""
    user, failure = resident.get("user"), None
    for engine in [resident["engine"]] if resident.get("engine") else containers.installed():
        try:
            if resident.get("compose"):
                found = containers.of_project(engine, user, resident["compose"])
            else:
                found = containers.inspect(engine, user, [resident["container"]])
        except OSError as error:
            failure = error
        else:
            if found:
                return engine, found
    if failure:
        raise failure
    return "", []


def _unit_health(resident: Resident) -> tuple[str, str | None, dict[str, Any]]:
    user, name = resident.get("user"), unit_of(resident)
    unit = system.unit(name, "TriggeredBy", "Type", user=user)
    waking = [each for each in unit.get("TriggeredBy", "").split() if system.is_running(each, user)]
    more = {"unit": unit["Id"], "woken_by": waking}
    if unit["LoadState"] == "not-found" and unit["ActiveState"] == "inactive":
        return "missing", f"there is no unit {name}", more
    # A user who is logged out has no manager to ask. Checking a sleeping service would wake it.
    if unit["ActiveState"] == "inactive" or (user and unit["ActiveState"] == "unknown"):
        return "stopped", None, more
    if (unit.get("Type"), unit["ActiveState"]) == ("oneshot", "activating"):
        return "healthy", None, more
    return *_verdict({**declared_check(resident), "unit": name, **as_owner(resident)}), more


def _container_health(resident: Resident) -> tuple[str, str | None]:
    try:
        engine, found = containers_of(resident)
    except OSError as error:
        return "missing", str(error)
    if not found:
        what = (
            f"Compose project {resident['compose']}"
            if resident.get("compose")
            else f"container {resident['container']}"
        )
        return "missing", f"there is no {what}"
    running = [{"container": each.name, "engine": engine, **as_owner(resident)} for each in found if each.running]
    return _verdict(*running, declared_check(resident)) if running else ("stopped", None)


def _command_health(resident: Resident) -> tuple[str, str | None]:
    if not scripts.is_running(script_entry(resident)):
        return "stopped", None
    return _verdict(declared_check(resident) if resident.get("running") else {})


def _verdict(*evidence: checks.Check) -> tuple[str, str | None]:
    problem = next(filter(None, map(checks.problem, evidence)), None)
    return "unhealthy" if problem else "healthy", problem


def health_of(resident: Resident) -> dict[str, Any]:
    kind, user = kind_of(resident), resident.get("user")
    more: dict[str, Any] = {"unit": None, "woken_by": []}
    problem: str | None
    if user and not system.account(user):
        state, problem = "missing", f"there is no user {user}"
    elif kind == "unit":
        state, problem, more = _unit_health(resident)
    else:
        state, problem = (_command_health if kind == "command" else _container_health)(resident)
    return {"name": resident["name"], "kind": kind, "user": user, **more, "state": state, "problem": problem}


def health(residents: Sequence[Resident]) -> list[dict[str, Any]]:
    with ThreadPoolExecutor(max(1, len(residents))) as pool:
        return list(pool.map(health_of, residents))


def still_down(loan: Loan, found: Sequence[dict[str, Any]], passed_over: set[str]) -> Iterator[Finding]:
    """Those that the loan has tried to bring back, in vain. Such a script would otherwise read as merely stopped."""
    states = {each["name"]: each["state"] for each in found}
    for pause in {each["part"]: each for each in loan.get("pauses", [])}.values():
        is_down = pause["status"] == "open" or (
            pause["status"] == "failed" and states.get(pause["resident"]) == "stopped"
        )
        if is_down and "problem" in pause and not {pause["resident"], pause["part"]} & passed_over:
            fix = "Read its logs on the node, then run invoke trial.teardown again."
            yield Finding("resident-unhealthy", f"{pause['part']} did not come back: {pause['problem']}", fix)


def validate(residents: Sequence[Resident]) -> None:
    """The rules that an argument spec cannot state."""
    if problems := [*(each for resident in residents for each in _own_problems(resident)), *_joint_problems(residents)]:
        raise Refusal(*(Finding("bad-inventory", problem, "Correct sublet_residents.") for problem in problems))


def _own_problems(resident: Resident) -> Iterator[str]:
    name, kind = resident["name"], kind_of(resident)
    if len(given := [key for key in _KINDS if resident.get(key)]) > 1:
        yield f"{name} has both {given[0]} and {given[1]}; a resident is of one kind"
    if bool(resident.get("stop")) != bool(resident.get("start")):
        yield f"{name} needs both a stop and a start command"
    elif kind == "command" and not alive_check(resident):
        yield f"{name} needs a check or a running command, to tell whether it was running"
    if resident.get("running") and kind != "command":
        yield f"{name}: running goes with stop and start"
    if resident.get("engine") and kind not in ("container", "compose"):
        yield f"{name}: engine goes with container or compose"
    for key, command in {**resident, "check.command": declared_check(resident).get("command")}.items():
        if key in ("stop", "start", "running", "check.command") and not isinstance(command, (str, list, type(None))):
            yield f"{name}: {key} is a shell line or an argument list, not {command!r}; put it in quotes"
    if kind == "unit" and not re.fullmatch(r"[\w:.@\\-]+", unit_of(resident), re.ASCII):
        yield f"{name}: {unit_of(resident)!r} is not a unit's name"


def _joint_problems(residents: Sequence[Resident]) -> Iterator[str]:
    needs = {resident["name"]: resident.get("needs") or [] for resident in residents}
    subjects = {
        (
            kind_of(each),
            each.get("user"),
            each.get("engine"),
            each.get("container") or each.get("compose") or unit_of(each),
        )
        for each in residents
    }
    if min(len(needs), len(subjects)) < len(residents):
        yield "Two residents share a name, a container or a unit"
    for name, needed in needs.items():
        if unknown := sorted(set(needed) - set(needs)):
            yield f"{name} needs {unknown[0]}, which is not a resident here"
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        yield f"Residents need each other in a circle: {' -> '.join(error.args[1])}"
