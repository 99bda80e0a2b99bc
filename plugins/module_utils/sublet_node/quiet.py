"""Stops the residents and holds them down: a plan that can be recorded first, and then carried out."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import checks, containers, files, kinds, layout, ledger, residents, system
from .findings import Finding, refusal
from .residents import Resident

DEFAULT_TIMEOUT = 300
# systemd stops these along with a unit, and does not start them with it again.
_DEPENDENTS = ("RequiredBy", "BoundBy", "ConsistsOf", "RequisiteOf")
_PROPERTIES = ("Transient", "Type", "TriggeredBy", "Triggers", "Accept", *_DEPENDENTS)

# Masking under /run does nothing for a unit in /etc, and a Condition would let its dependents start.
# The file names itself, so that removing it frees the unit even where systemd cannot be reloaded.
_DROP_IN = """\
# This machine is lent to a model trial. To take it back: sudo {command} give-back
[Unit]
AssertPathExists=!{path}
"""


@dataclass
class Plan:
    entries: list[kinds.Entry] = field(default_factory=list)
    drop_ins: list[dict[str, Any]] = field(default_factory=list)
    stops: list[dict[str, Any]] = field(default_factory=list)  # each before what it needs
    health: list[dict[str, Any]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # With any, the plan must not be carried out.


def plan(declared: Sequence[Resident], only_ray: bool = False) -> Plan:
    """For these residents, and the running units that would fall with them."""
    planner = _Planner(declared)
    for resident in declared:
        if resident.get("ray") or not only_ray:
            planner.visit(resident)
    return planner.plan


class _Planner:
    def __init__(self, declared: Sequence[Resident]) -> None:
        # One slow answer should not excuse a resident from coming back.
        found = [
            residents.health_of(resident) if first["state"] == "unhealthy" else first
            for resident, first in zip(declared, residents.health(declared))
        ]
        self.declared, self.plan = declared, Plan(health=found)
        book = ledger.read()
        self.recorded = set(map(kinds.key, book.pending() if book else []))
        self.seen: set[tuple[str | None, str]] = set()
        self.health = {each["name"]: each for each in found}
        self.by_unit = {(each["user"], each["unit"]): resident for each, resident in zip(found, declared)}

    def visit(self, resident: Resident) -> None:
        found = self.health[resident["name"]]
        if found["state"] == "missing":
            fix = "Correct it in sublet_residents; systemctl list-units and docker ps --all show the names."
            self.plan.findings.append(Finding("resident-unknown", f"{found['name']}: {found['problem']}", fix))
        elif found["kind"] == "unit":
            self._visit_unit(found["user"], found["unit"])
        elif self._first_time(None, f"resident {resident['name']}"):
            self._visit_those_that_need(resident)
            (self._add_command if found["kind"] == "command" else self._add_containers)(resident)
            # A check alone cannot tell a resident from our server on its port, nor a stopped one from a slow one.
            if found["kind"] != "command" or resident.get("running"):
                hold = {"kind": "watch", "phase": "files", "name": resident["name"], "resident_to_hold": resident}
                self.plan.entries.append(hold)

    def _first_time(self, user: str | None, name: str) -> bool:
        first = (user, name) not in self.seen
        self.seen.add((user, name))
        return first

    def _visit_those_that_need(self, resident: Resident) -> None:
        for other in self.declared:
            if resident["name"] in (other.get("needs") or []):
                self.visit(other)

    def _visit_unit(self, user: str | None, name: str) -> None:
        """A service goes together with the sockets, timers and paths that wake it."""
        unit = system.unit(name, *_PROPERTIES, user=user)
        # Such a socket has an instance for each connection. They stop with it, and cannot be started without one.
        connections = [unit["Id"].replace(".socket", "@*.service")] if unit.get("Accept") == "yes" else []
        self.seen.update((user, each) for each in unit.get("Triggers", "").split() if connections)
        if (
            unit.get("Triggers")
            and not connections
            and ((user, unit["Id"]) in self.by_unit or unit["ActiveState"] in system.RUNNING)
        ):
            woken = system.unit(unit["Triggers"].split()[0], *_PROPERTIES, user=user)
            unit = woken if unit["Id"] in woken.get("TriggeredBy", "").split() else unit
        if not self._first_time(user, unit["Id"]):
            return
        triggers = [system.unit(each, *_PROPERTIES, user=user) for each in unit.get("TriggeredBy", "").split()]
        group = [unit, *triggers]
        declared = [self.by_unit[user, each["Id"]] for each in group if (user, each["Id"]) in self.by_unit]
        self.seen.update((user, each["Id"]) for each in triggers)
        for resident in declared:
            self._visit_those_that_need(resident)
        for dependent in (name for each in group for key in _DEPENDENTS for name in each.get(key, "").split()):
            self._visit_unit(user, dependent)
        if declared or unit["ActiveState"] in system.RUNNING or any(map(self._falls_too, triggers)):
            self._add_units(user, group, connections)

    @staticmethod
    def _falls_too(trigger: dict[str, str]) -> bool:
        """A socket whose service cannot start soon fails, and would stay failed."""
        return trigger["ActiveState"] in system.RUNNING and trigger["Id"].endswith((".socket", ".path"))

    def _add_units(self, user: str | None, group: list[dict[str, str]], connections: list[str]) -> None:
        running = [unit for unit in group if unit["ActiveState"] in system.RUNNING]
        # A restored resident may want one that was stopped; unless it is required, that is held down meanwhile.
        late = not running and not any(unit.get("RequiredBy") or unit.get("BoundBy") for unit in group)
        for unit in group:
            self._hold_down(user, unit["Id"], late)
            if late and unit["ActiveState"] == "inactive":
                self._keep_stopped(user, unit["Id"], {"kind": "unit"})
        # Undone latest first, so triggers start first: a socket cannot be started under its running service.
        for unit in running:
            if unit.get("Transient") == "yes":
                what = f"{unit['Id']} would have to stop, but it is transient"
                self.plan.findings.append(_transient(what, "give it a unit file, or to stop it"))
            resident = self.by_unit.get((user, unit["Id"]), {"name": unit["Id"], "unit": unit["Id"], "user": user})
            job = (unit.get("Type"), unit["ActiveState"]) == ("oneshot", "activating")
            start = {"kind": "unit", "state": "running", **({"job": True} if job else {})}
            check = None if job else {**residents.declared_check(resident), "unit": unit["Id"]}
            if check and any(each.endswith((".timer", ".path")) for each in unit.get("TriggeredBy", "").split()):
                check["may_finish"] = True
            self._add_start(resident, unit["Id"], start, check)
        if running:
            names = [unit["Id"] for unit in running] + connections
            argv = ["systemctl", *["--user"] * bool(user), "stop", "--", *names]
            self.plan.stops.append({"name": names[0], "user": user, "argv": argv})

    def _hold_down(self, user: str | None, unit: str, late: bool) -> None:
        """Drop-ins for user units reach every user, so the file is named after one, and so is what it asserts."""
        account = system.account(user) if user else None
        folder = f"{layout.VOLATILE_UNITS}/{'user' if account else 'system'}/{unit}.d"
        asserted = f"{folder}/{layout.DROP_IN}{'-%U' if account else ''}.conf"
        path = asserted.replace("%U", str(account.pw_uid)) if account else asserted
        reload = ["systemctl", *["--user"] * bool(user), "daemon-reload"]
        text = _DROP_IN.format(command=layout.COMMAND, path=asserted)
        self.plan.drop_ins.append({"path": path, "text": text, "user": user, "reload": reload})
        if os.path.exists(path):  # An earlier run recorded it.
            return
        owner = {"user": user} if user else {}
        # A user who has logged out has nothing to reload.
        tidy = {"kind": "command", "name": "forget the drop-ins", "argv": reload, "succeeds_with": [0, 1], **owner}
        self.plan.entries += [
            {**tidy, "phase": "cleanup"},
            *({"kind": "path", "phase": "cleanup", "name": each, "if_empty": True} for each in _missing(folder)),
            {"kind": "path", "phase": "residents" if late else "files", "name": path},
        ]

    def _keep_stopped(self, user: str | None, name: str, kind: kinds.Entry) -> None:
        """A reboot clears the drop-ins, and starts what is enabled."""
        entry = {**kind, "phase": "residents", "name": name, **({"user": user} if user else {})}
        if kinds.key(entry) not in self.recorded:  # or it is we who stopped it
            self.plan.entries.append({**entry, "state": "stopped", "after_reboot": True})

    def _add_containers(self, resident: Resident) -> None:
        engine, found = residents.containers_of(resident)
        running = [each for each in reversed(found) if each.running]
        for container in running:
            self.plan.findings += _obstacles(container, resident.get("user"))
            own = residents.declared_check(resident) if container is running[0] else {}
            check = {**own, "container": container.name, "engine": engine}
            self._add_start(resident, container.name, {"kind": "container", "engine": engine}, check)
        for container in (each for each in found if not each.running):
            self._keep_stopped(resident.get("user"), container.name, {"kind": "container", "engine": engine})
        self.plan.stops += _container_stops(resident, engine, running)

    def _add_command(self, resident: Resident) -> None:
        may_be_our_server = not resident.get("running") and system.is_running(layout.SERVER_UNIT)
        if self.health[resident["name"]]["state"] != "stopped" and not may_be_our_server:
            alive = residents.alive_check(resident)
            start = {"kind": "command", "argv": system.shell(resident["start"]), "launches": True, "unless": alive}
            self._add_start(resident, resident["name"], start, {**alive, **residents.declared_check(resident)})
            self.plan.stops.append(_command_stop(resident))

    def _add_start(self, resident: Resident, name: str, start: kinds.Entry, check: checks.Check | None) -> None:
        """One that is unhealthy already is started again, but its state is not held against the trial."""
        found = self.health.get(resident["name"]) or residents.health_of(resident)
        owner = residents.as_owner(resident)
        shared = {"phase": "residents", "name": name, "resident": resident["name"], **owner}
        shared |= {"excused": found["state"] == "unhealthy", "logs": residents.logs_of(resident)}
        self.plan.entries.append({**shared, **start})
        if check:
            timeout = resident.get("timeout") or DEFAULT_TIMEOUT
            self.plan.entries.append({**shared, "kind": "check", "check": {**check, **owner}, "timeout": timeout})


def _missing(folder: str) -> list[str]:
    return [] if os.path.exists(folder) else [*_missing(os.path.dirname(folder)), folder]


def _transient(what: str, way_round: str) -> Finding:
    return Finding("resident-transient", f"{what}, and could not be brought back", f"Ask its owner to {way_round}.")


def _obstacles(container: containers.Container, user: str | None) -> Iterator[Finding]:
    unit = container.labels.get("PODMAN_SYSTEMD_UNIT")
    if unit and system.is_running(unit, user) and containers.PROJECT_LABEL not in container.labels:
        message = f"Container {container.name} is run by {unit}, which would start it again"
        yield Finding("resident-transient", message, f"Declare it with unit: {unit} instead.")
    elif container.removed_on_stop:
        yield _transient(f"Container {container.name} was run with --rm", "run it without --rm, or to stop it")
    elif container.status == "paused":
        yield _transient(f"Container {container.name} is paused", "unpause it, or to stop it")


def _container_stops(resident: Resident, engine: str, running: Sequence[containers.Container]) -> list[dict[str, Any]]:
    return [
        {"name": each.name, "user": resident.get("user"), "argv": [engine, "stop", "--", each.name]} for each in running
    ]


def _command_stop(resident: Resident) -> dict[str, Any]:
    stop = {"name": resident["name"], "user": resident.get("user"), "argv": system.shell(resident["stop"])}
    return {**stop, "alive": residents.alive_check(resident)}


def has_work(drop_ins: Sequence[dict[str, Any]], stops: Sequence[dict[str, Any]]) -> bool:
    return bool(stops) or not all(os.path.exists(each["path"]) for each in drop_ins)


def carry_out(drop_ins: Sequence[dict[str, Any]], stops: Sequence[dict[str, Any]]) -> None:
    for drop_in in drop_ins:
        os.makedirs(os.path.dirname(drop_in["path"]), 0o755, exist_ok=True)
        files.replace(files.resolved(drop_in["path"]), drop_in["text"].encode(), 0o644)
    for user, reload in {each["user"]: each["reload"] for each in drop_ins}.items():
        done = system.run_as(user, reload)
        if done.returncode and not user:
            raise refusal("task-failed", f"systemd did not reload: {system.complaint(done)}", "See that /run has room.")
    for stop in stops:
        if "running" in stop.get("alive", {}) and checks.problem(stop["alive"]):
            continue  # The timer has stopped it since it was recorded.
        done = system.run_as(stop["user"], stop["argv"], kinds.STOP_SECONDS)
        if done.returncode or ("alive" in stop and not checks.stops_passing(stop["alive"], kinds.START_SECONDS)):
            why = system.complaint(done) if done.returncode else "it still runs after its stop command"
            raise refusal("task-failed", f"{stop['name']} did not stop: {why}", "Try to stop it by hand on the node.")


def stop_again(resident: Resident) -> bool:
    """Whether it had been started."""
    if residents.kind_of(resident) == "command":
        stops = [] if checks.problem(residents.alive_check(resident)) else [_command_stop(resident)]
    else:
        engine, found = residents.containers_of(resident)
        running = [each for each in reversed(found) if each.running and not each.removed_on_stop]
        stops = _container_stops(resident, engine, running)
    carry_out([], stops)
    return bool(stops)
