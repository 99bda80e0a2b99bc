"""For each kind of running resident, what its entry must hold for it to be started again as it was."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from ..ledger import kinds
from ..machine import owners, processes
from ..records import Entry
from . import containers, scripts, succession, units


def container_entry(engine: str, user: str | None, container: containers.Container) -> Entry:
    return {"kind": "container", "name": container.name, "engine": engine, **({"user": user} if user else {})}


class Starts:
    """Reads the node's processes and ports once, however many residents there are."""

    @cached_property
    def _listeners(self) -> dict[str, set[int]]:
        with suppress(OSError):
            return processes.listeners()
        return {}

    @cached_property
    def _everyone(self) -> processes.Table:
        return processes.table()

    def of_unit(self, unit: units.Unit, user: str | None) -> Entry:
        it, holders = owners.Owner("unit", unit["Id"], user), set().union(*self._listeners.values())
        triggers = unit.get("TriggeredBy", "").split()
        return {
            "kind": "unit",
            "name": unit["Id"],
            "state": "running",
            "job": (unit.get("Type"), unit["ActiveState"]) == ("oneshot", "activating"),
            "stop_seconds": units.stop_seconds(unit),
            "enabled": unit.get("UnitFileState") == "enabled",
            "restless": units.is_restless(unit),
            "ports": succession.addresses_of((pid for pid in holders if owners.of_process(pid) == it), self._listeners),
            "needs": {kinds.label({"user": user, "name": each}): "started" for each in triggers},
        }

    def of_container(
        self, container: containers.Container, engine: str, user: str | None, earlier: Sequence[containers.Container]
    ) -> Entry:
        """`earlier` are those of its Compose project that start before it."""
        inside = {container.pid} | processes.descendants([container.pid], self._everyone) if container.pid else set()
        needs = {each.name: "well" if each.service in container.waits_for else "started" for each in earlier}
        return {
            **container_entry(engine, user, container),
            "enabled": container.restart_policy != "no",
            "restless": container.status == "restarting" and container.shown.get("RestartCount", 0) > 1,
            "ports": container.published + succession.addresses_of(inside, self._listeners),
            "needs": {kinds.label({"user": user, "name": name}): how for name, how in needs.items()},
            "compose_up": container.compose_up(engine),
        }

    def of_script(self, entry: Entry) -> Entry:
        seen = scripts.look(entry)
        main = {pid for pid, *_ in seen["main"]}
        own = main | {pid for pid, *_, top in seen["helpers"] if top in main}
        return {**entry, "ports": succession.addresses_of(own, self._listeners)}
