"""The owner's services: their health, and the order in which to stop them."""

from __future__ import annotations

import graphlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import checks, kinds, system
from .findings import refusal

Resident = dict[str, Any]

DEFAULT_TIMEOUT = 300
_UNIT_TYPES = ("service", "socket", "timer", "path", "target", "mount", "automount", "swap", "slice", "scope")
# systemd stops these along with a unit, and does not start them with it again.
_DEPENDENTS = ("RequiredBy", "BoundBy", "ConsistsOf", "RequisiteOf")


def unit_of(resident: Resident) -> str:
    name = str(resident.get("unit") or resident["name"])
    return name if name.rpartition(".")[2] in _UNIT_TYPES and "." in name else f"{name}.service"


def _check_of(resident: Resident) -> checks.Check:
    declared = {key: value for key, value in (resident.get("check") or {}).items() if value is not None}
    return {**declared, "unit": unit_of(resident)}


def _health(resident: Resident) -> dict[str, Any]:
    unit = system.unit(unit_of(resident))
    problem = None
    if unit["LoadState"] == "not-found" and unit["ActiveState"] == "inactive":
        state, problem = "missing", f"there is no unit {unit_of(resident)}"
    elif unit["ActiveState"] == "inactive":
        state = "stopped"
    else:
        problem = checks.problem(_check_of(resident))
        state = "unhealthy" if problem else "healthy"
    return {"name": resident["name"], "unit": unit["Id"], "state": state, "problem": problem}


def health(residents: Sequence[Resident]) -> list[dict[str, Any]]:
    with ThreadPoolExecutor(max(1, len(residents))) as pool:
        return list(pool.map(_health, residents))


def validate(residents: Sequence[Resident]) -> None:
    """The rules that span several residents, which an argument spec cannot state."""
    fix = "Correct sublet_residents."
    needs = {resident["name"]: resident.get("needs") or [] for resident in residents}
    if len(needs) < len(residents) or len(set(map(unit_of, residents))) < len(residents):
        raise refusal("bad-inventory", "Two residents share a name or a unit", fix)
    for name, needed in needs.items():
        if unknown := sorted(set(needed) - set(needs)):
            raise refusal("bad-inventory", f"{name} needs {unknown[0]}, which is not a resident here", fix)
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise refusal("bad-inventory", f"Residents need each other in a circle: {cycle}", fix) from error


def stop_order(residents: Sequence[Resident], only_ray: bool = False) -> list[Resident]:
    """Running residents, and the running units that would fall with them; each before what it needs."""
    by_unit = {system.unit(unit_of(each))["Id"]: each for each in residents}
    order: list[Resident] = []
    seen: set[str] = set()

    def visit(name: str) -> None:
        state = system.unit(name, "Transient", *_DEPENDENTS)
        if state["Id"] in seen:
            return
        seen.add(state["Id"])
        resident = by_unit.get(state["Id"], {"name": state["Id"]})
        dependents = [each for relation in _DEPENDENTS for each in state.get(relation, "").split()]
        dependents += [u for u, each in by_unit.items() if resident["name"] in (each.get("needs") or [])]
        for dependent in dependents:
            visit(dependent)
        if state["ActiveState"] in system.RUNNING:
            if state.get("Transient") == "yes":
                message = f"{state['Id']} would have to stop, but it is transient and could never be started again"
                raise refusal("resident-transient", message, "Ask its owner to give it a unit file, or to stop it.")
            order.append({**resident, "unit": state["Id"]})

    for name, resident in by_unit.items():
        if resident.get("ray") or not only_ray:
            visit(name)
    return order


def stop(units: Sequence[str]) -> None:
    for name in units:
        done = system.run(["systemctl", "stop", "--", name], kinds.STOP_SECONDS)
        if done.returncode:
            message = f"{name} did not stop: {system.complaint(done)}"
            raise refusal("task-failed", message, f"Read systemctl status {name} on the node.")


def undo_entries(order: Sequence[Resident]) -> list[kinds.Entry]:
    """One that is unhealthy already is started again, but its state is not held against the trial."""
    entries = []
    for resident, found in zip(order, health(order)):
        entry = {"phase": "residents", "name": unit_of(resident), "excused": found["state"] != "healthy"}
        timeout = resident.get("timeout") or DEFAULT_TIMEOUT
        entries.append({**entry, "kind": "unit", "state": "running"})
        entries.append({**entry, "kind": "check", "check": _check_of(resident), "timeout": timeout})
    return entries
