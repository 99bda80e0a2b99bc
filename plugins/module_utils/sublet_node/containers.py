"""Docker's and Podman's containers, through the commands that the two share."""

from __future__ import annotations

import graphlib
import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import system

ENGINES = ("docker", "podman")
# Docker Compose and podman-compose both set these.
PROJECT_LABEL = "com.docker.compose.project"
_SERVICE_LABEL = "com.docker.compose.service"
_NEEDS_LABEL = "com.docker.compose.depends_on"
# Each exists once its engine has run since boot.
_IN_USE = {"docker": ("/run/docker.pid", "/run/snap.docker"), "podman": ("/run/libpod",)}


@dataclass(frozen=True)
class Container:
    name: str
    status: str
    health: str
    started: str
    removed_on_stop: bool
    labels: dict[str, str]
    id: str = ""

    @property
    def running(self) -> bool:
        return self.status in ("running", "restarting", "paused", "stopping")

    @classmethod
    def from_json(cls, shown: dict[str, Any]) -> Container:
        state = shown["State"]
        return cls(
            name=shown["Name"].lstrip("/"),
            status=state["Status"],
            health=(state.get("Health") or state.get("Healthcheck") or {}).get("Status", ""),
            started=state["StartedAt"],
            removed_on_stop=bool(shown["HostConfig"].get("AutoRemove")),
            labels=shown["Config"].get("Labels") or {},
            id=shown.get("Id", ""),
        )


def installed() -> list[str]:
    return [engine for engine in ENGINES if shutil.which(engine, path=system.SEARCH_PATH)]


def in_use() -> list[str]:
    """Asking an idle engine would start its daemon, or set up its storage."""
    return [engine for engine in installed() if any(map(os.path.exists, _IN_USE[engine]))]


def names(engine: str, user: str | None, *options: str) -> list[str]:
    done = system.run_as(user, [engine, "ps", "--format={{.Names}}", *options])
    if done.returncode:
        raise OSError(f"{engine}: {system.complaint(done)}")
    return [line.split(",")[0] for line in done.stdout.split()]


def inspect(engine: str, user: str | None, wanted: Sequence[str]) -> list[Container]:
    """Those that exist. Raises OSError if the engine cannot say."""
    if not wanted:
        return []
    done = system.run_as(user, [engine, "container", "inspect", "--", *wanted])
    if done.returncode and "no such container" not in done.stderr.lower():
        raise OSError(f"{engine}: {system.complaint(done)}")
    try:
        found = [Container.from_json(each) for each in json.loads(done.stdout or "[]") or []]
    except (LookupError, TypeError, ValueError) as error:
        raise OSError(f"{engine} container inspect said something unexpected: {error!r}") from error
    # Asked for a `db` that is missing, an engine offers any container whose id begins so.
    return [each for each in found if each.name in wanted]


def of_project(engine: str, user: str | None, project: str) -> list[Container]:
    """Each after those that it depends on, and otherwise in the order in which they were started."""
    found = inspect(engine, user, names(engine, user, "--all", f"--filter=label={PROJECT_LABEL}={project}"))
    found.sort(key=lambda each: each.started)
    needs = {
        each.labels.get(_SERVICE_LABEL): [need.split(":")[0] for need in each.labels.get(_NEEDS_LABEL, "").split(",")]
        for each in found
    }
    with suppress(graphlib.CycleError):
        order = list(graphlib.TopologicalSorter(needs).static_order())
        found.sort(key=lambda each: order.index(each.labels.get(_SERVICE_LABEL)))
    return found


def verify(engine: str, user: str | None, name: str) -> None:
    found = inspect(engine, user, [name])
    status = "missing" if not found else found[0].status
    if status == "running" and found[0].health in ("starting", "unhealthy"):
        status = found[0].health
    if status != "running":
        raise OSError(f"container {name} is {status}")
