"""Stops the residents and holds them down: a plan that can be recorded first, and then carried out."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .. import system
from ..findings import Finding, Refusal
from ..ledger import checks, kinds, ledger
from ..machine import owners
from ..records import Entry
from . import (
    bystanders,
    containers,
    drop_ins,
    obstacles,
    reloading,
    residents,
    scripts,
    starts,
    stopping,
    supervisors,
    traces,
    units,
)
from .residents import Resident
from .stopping import carry_out as carry_out
from .stopping import has_work as has_work

DEFAULT_TIMEOUT = 300
# systemd stops these along with a unit, and does not start them with it again.
_DEPENDENTS = ("RequiredBy", "BoundBy", "ConsistsOf", "RequisiteOf", "PropagatesStopTo")
_PROPERTIES = ("Type", "TriggeredBy", "Triggers", "Accept", "WantedBy", "Before", *_DEPENDENTS, *units.PROPERTIES)


@dataclass
class Plan:
    entries: list[Entry] = field(default_factory=list)
    drop_ins: list[dict[str, Any]] = field(default_factory=list)
    stops: list[dict[str, Any]] = field(default_factory=list)  # each before what it needs
    health: list[dict[str, Any]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # With any, the plan must not be carried out.


def plan(
    declared: Sequence[Resident],
    only_ray: bool = False,
    settle: int = 0,
    boot_wait: int = 0,
    gpus: Sequence[int] | None = None,
) -> Plan:
    """For the residents in the way of those GPUs, and the units that would fall too. `restoring` heeds the waits."""
    planner = _Planner(declared, only_ray, {"settle": settle, "boot_wait": boot_wait})
    for resident in residents.in_the_way(declared, gpus):
        if resident.get("ray") or not only_ray:
            planner.visit(resident)
    planner.finish()
    return planner.plan


def harm_of_reloading(declared: Sequence[Resident], whole: Plan) -> list[Finding]:
    """Holding a unit down takes a reload. A container that is stopped right afterwards gets new GPUs at its start."""

    def reloads(found: Plan) -> bool:
        return any(not each["user"] for each in found.drop_ins)

    if not reloads(whole) or not (harmed := reloading.harms()):
        return []
    first = earlier if reloads(earlier := plan(declared, only_ray=True)) else whole
    staying = set(harmed) - {each["name"] for each in first.stops if each.get("engine") == "docker"}
    stopped = {(each.get("user"), each["name"]) for each in first.entries if kinds.starts_resident(each)}
    run_by = {
        each.name: supervisors.unit_of(each, None) for each in containers.inspect("docker", None, sorted(staying))
    }
    message = "Container {} would lose its GPUs when systemd is reloaded, which holding a unit down takes"
    fix = "Have it run with --device nvidia.com/gpu=... in place of --gpus, or declare it a resident."
    return [
        Finding("reload-revokes-gpus", message.format(name), fix)
        for name, unit in run_by.items()
        if not unit or (unit.user, unit.name) not in stopped
    ]


class _Planner:
    def __init__(self, declared: Sequence[Resident], only_ray: bool, waits: Entry) -> None:
        # One slow answer should not excuse a resident from coming back.
        found = [
            residents.health_of(resident) if first["state"] == "unhealthy" else first
            for resident, first in zip(declared, residents.health(declared))
        ]
        self.declared, self.only_ray, self.waits, self.plan = declared, only_ray, waits, Plan(health=found)
        book = ledger.read()
        baseline = book.loan["baseline"].get("residents", []) if book else []
        self.ran_at_first = {each["name"] for each in baseline if each.get("state") == "healthy"}
        self.seen_now = starts.Starts()
        self.starts: list[Entry] = []
        self.fall_with: dict[str, list[str]] = {}  # for each unit's label, those of the units that it takes down
        self.recorded = {kinds.key(each): each for each in (book.pending() if book else [])}
        self.paused = {each.get("resident") for each in self.recorded.values() if kinds.starts_resident(each)}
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
                hold = Entry(kind="watch", phase="files", name=resident["name"], resident_to_hold=resident)
                restart: Entry = {"if_it_restarts": {**self.waits}} if self._is_restarting(resident) else {}
                self.plan.entries.append({**hold, **restart})

    def _is_restarting(self, resident: Resident) -> bool:
        """It is stopped just now, but ran when the loan began, or a shell is about to start it."""
        if self.health[resident["name"]]["state"] != "stopped" or resident["name"] in self.paused:
            return False
        is_awaited = resident.get("start") and traces.is_about_to_start(resident["start"], resident.get("user"))
        return bool(is_awaited) or resident["name"] in self.ran_at_first

    def finish(self) -> None:
        for start in self.starts:
            start["needs"] = self._needs_of(start) | start.get("needs", {})
        if self.plan.stops:
            name = f"the services beside {'the paused Ray' if self.only_ray else 'the residents'}"
            users = {each["user"] for each in self.declared if each.get("user")}
            self.plan.entries.append(bystanders.watch(name, self.starts, users, self.waits["settle"]))

    def _needs_of(self, start: Entry) -> dict[str, str]:
        """The labels of those that must be well before it starts, also by way of one that is stopped."""
        declared = {each["name"]: each.get("needs") or [] for each in self.declared}
        names, labels = list(declared.get(start["resident"], [])), [kinds.label(start)]
        for name in names:
            names += (each for each in declared.get(name, []) if each not in names)
        for label in labels:
            labels += (each for each, falling in self.fall_with.items() if label in falling and each not in labels)
        needed = (each for each in self.starts if each["resident"] in names or kinds.label(each) in labels[1:])
        return dict.fromkeys(map(kinds.label, needed), "well")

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
        dependents = [name for each in group for key in _DEPENDENTS for name in each.get(key, "").split()]
        if not self.only_ray:  # A resident that wants this one, and starts after it, needs it too.
            waiting = set(unit.get("WantedBy", "").split()) & set(unit.get("Before", "").split())
            dependents += sorted(name for name in waiting if (user, name) in self.by_unit)
        for dependent in dependents:
            self._visit_unit(user, dependent)
        own = {each["Id"] for each in group}
        falling = [kinds.label({"user": user, "name": name}) for name in dependents if name not in own]
        self.fall_with[kinds.label({"user": user, "name": unit["Id"]})] = falling
        if declared or units.means_to_run(unit, user) or any(map(self._falls_too, triggers)):
            self._add_units(user, group, connections)

    @staticmethod
    def _falls_too(trigger: dict[str, str]) -> bool:
        """A socket whose service cannot start soon fails, and would stay failed."""
        return trigger["ActiveState"] in system.RUNNING and trigger["Id"].endswith((".socket", ".path"))

    def _add_units(self, user: str | None, group: list[dict[str, str]], connections: list[str]) -> None:
        running = [unit for unit in group if units.means_to_run(unit, user)]
        # A restored resident may want one that was stopped; unless it is required, that is held down meanwhile.
        late = not running and not any(unit.get("RequiredBy") or unit.get("BoundBy") for unit in group)
        for unit in group:
            self.plan.drop_ins.append(drop_in := drop_ins.for_unit(user, unit["Id"]))
            self.plan.entries += drop_ins.entries(drop_in, late)
            if late and unit["ActiveState"] == "inactive":
                self._keep_stopped(user, unit["Id"], {"kind": "unit", "stop_seconds": units.stop_seconds(unit)})
        # Undone latest first, so triggers start first: a socket cannot be started under its running service.
        for unit in running:
            self.plan.findings += obstacles.of_unit(unit, user)
            self._add_unit(user, unit)
        if running:
            names = [unit["Id"] for unit in running] + connections
            argv = ["systemctl", *["--user"] * bool(user), "stop", "--", *names]
            stop = {"name": names[0], "user": user, "argv": argv, "seconds": sum(map(units.stop_seconds, running))}
            edited = [unit["Id"] for unit in running if unit.get("NeedDaemonReload") == "yes"]
            self.plan.stops.append({**stop, "edited": edited})

    def _add_unit(self, user: str | None, unit: units.Unit) -> None:
        name, start = unit["Id"], self.seen_now.of_unit(unit, user)
        resident = self.by_unit.get((user, name), {"name": name, "unit": name, "user": user})
        check = None if start["job"] else {**residents.declared_check(resident), "unit": name}
        if check and (unit.get("TriggeredBy") or unit.get("Type") == "dbus"):
            check["may_finish"] = True
        start_seconds = units.seconds(unit.get("TimeoutStartUSec", ""))
        self._add_start(resident, start, check, start_seconds, is_changing=unit["ActiveState"] != "active")

    def _keep_stopped(self, user: str | None, name: str, kind: Entry) -> None:
        """A reboot clears the drop-ins, and starts what is enabled."""
        entry: Entry = {**kind, "phase": "residents", "name": name, **({"user": user} if user else {})}
        if kinds.key(entry) not in self.recorded:  # or it is we who stopped it
            self.plan.entries.append({**entry, "state": "stopped", "after_reboot": True})

    def _add_containers(self, resident: Resident) -> None:
        engine, found = residents.containers_of(resident)
        running = [each for each in reversed(found) if each.running]
        user = resident.get("user")
        for number, container in enumerate(running):
            self.plan.findings += obstacles.of_container(container, user)
            own = residents.declared_check(resident) if number == 0 else {}
            self._add_start(
                resident,
                self.seen_now.of_container(container, engine, user, running[number + 1 :]),
                {**own, "container": container.name, "engine": engine},
                container.health_test.get("StartPeriod", 0) / 1e9,
                is_changing=container.health == "starting" or container.status != "running",
            )
        for container in (each for each in found if not each.running):
            self._keep_stopped(resident.get("user"), container.name, {"kind": "container", "engine": engine})
        self.plan.stops += _container_stops(resident, engine, running)

    def _add_command(self, resident: Resident) -> None:
        stop = _command_stop(resident)
        if self.health[resident["name"]]["state"] == "stopped":
            if resident["name"] not in self.paused:
                self.plan.findings += obstacles.of_its_test(stop["entry"])
        elif not self._may_be_our_server(resident) and not self._is_down_whatever_its_test_says(stop):
            self.plan.findings += obstacles.of_script(stop["entry"])
            start = self.seen_now.of_script(stop["entry"])
            self._add_start(resident, start, {**stop["alive"], **residents.declared_check(resident)})
            self.plan.stops.append(stop)

    def _may_be_our_server(self, resident: Resident) -> bool:
        """Our server can pass a script's check, but not while a script that we never stopped still has the port."""
        is_untouched = resident["name"] in self.ran_at_first - self.paused
        return not resident.get("running") and not is_untouched and owners.server_runs()

    def _is_down_whatever_its_test_says(self, stop: stopping.Stop) -> bool:
        known = self.recorded.get(kinds.key(stop["entry"] | {"phase": "residents"}), Entry())
        return bool(known.get("seen", {}).get("down")) and not scripts.is_up(known)

    def _add_start(
        self,
        resident: Resident,
        start: Entry,
        check: checks.Check | None,
        start_seconds: float = 0,
        is_changing: bool = False,
    ) -> None:
        """One that is unhealthy already must run again, unless it kept crashing, but need not pass its check.

        One that `is_changing`, as in the middle of a restart, is not taken for unhealthy.
        """
        found = self.health.get(resident["name"]) or residents.health_of(resident)
        owner = residents.as_owner(resident)
        shared: Entry = {"phase": "residents", "name": start["name"], "resident": resident["name"], **owner}
        is_restless = start.get("restless", False)
        is_excused = found["state"] == "unhealthy" and (is_restless or not is_changing)
        shared |= {"excused": is_excused, "logs": residents.logs_of(resident)}
        self.starts.append({**shared, **start, **self.waits, "excused": is_excused and is_restless})
        self.plan.entries.append(self.starts[-1])
        if check:
            timeout = resident.get("timeout") or max(DEFAULT_TIMEOUT, round(start_seconds))
            self.plan.entries.append({**shared, "kind": "check", "check": {**check, **owner}, "timeout": timeout})


def _container_stops(resident: Resident, engine: str, running: Sequence[containers.Container]) -> list[stopping.Stop]:
    user = resident.get("user")
    return [
        {
            "name": each.name,
            "user": user,
            "argv": [engine, "stop", "--", each.name],
            "seconds": each.stop_seconds,
            "engine": engine,
            "entry": starts.container_entry(engine, user, each),
        }
        for each in running
    ]


def _command_stop(resident: Resident) -> stopping.Stop:
    seconds = max(resident.get("timeout") or DEFAULT_TIMEOUT, kinds.START_SECONDS)
    entry = {**residents.script_entry(resident), "stop_seconds": seconds}
    stop = {"name": resident["name"], "user": resident.get("user"), "argv": entry["stop"], "seconds": seconds}
    return {**stop, "alive": entry["unless"], "entry": entry}


def stop_again(resident: Resident, book: ledger.Ledger | None = None) -> bool:
    """Under the lock. Whether it had been started."""
    if residents.kind_of(resident) == "command":
        stops = [_command_stop(resident)]
    else:
        engine, found = residents.containers_of(resident)
        running = [each for each in reversed(found) if each.running and not each.removed_on_stop]
        stops = _container_stops(resident, engine, running)
    return stopping.stop_again(book or ledger.held(), stops)


def keep_quiet(book: ledger.Ledger) -> None:
    """At each tick. No drop-in can hold a container or a script down, so one that has been started is stopped again."""
    changed = bystanders.adopt(book)
    for hold in (entry for entry in book.pending() if "resident_to_hold" in entry):
        resident = hold["resident_to_hold"]
        with suppress(OSError, Refusal):
            if waits := hold.get("if_it_restarts"):  # Once it is up, it is ours to restore like the others.
                found = plan([{**resident, "needs": []}], **waits)
                if found.findings:
                    continue
                if book.add(hold["step"], [e for e in found.entries if e["phase"] == "residents" and "resident" in e]):
                    book.save()
            if stop_again(resident, book):
                book.note_once(f"{hold['name']} was started during the loan, and stopped again")
                changed = True
    if changed:
        book.save_progress()
