"""Docker's and Podman's containers, through the commands that the two share."""

from __future__ import annotations

import graphlib
import json
import os
import shlex
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .. import layout, system

ENGINES = ("docker", "podman")
# Docker Compose and podman-compose both set these.
PROJECT_LABEL = "com.docker.compose.project"
_SERVICE_LABEL = "com.docker.compose.service"
_NEEDS_LABEL = "com.docker.compose.depends_on"
# Each exists once its engine has run since boot.
_IN_USE = {"docker": ("/run/docker.pid", "/run/snap.docker"), "podman": ("/run/libpod",)}
# An engine that looks at a container's health less often than this is not waited for.
_USUAL_HEALTH_INTERVAL = 30
_REMOVAL_SECONDS = 10


@dataclass(frozen=True)
class Container:
    name: str
    status: str
    health: str
    started: str
    removed_on_stop: bool
    labels: dict[str, str]
    id: str = ""
    shown: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)  # It may hold secrets.

    def _of(self, part: str, key: str) -> Any:
        return (self.shown.get(part) or {}).get(key)

    @property
    def image(self) -> str:
        return str(self._of("Config", "Image"))

    @property
    def pid(self) -> int:
        return int(self._of("State", "Pid") or 0)

    @property
    def exit_status(self) -> int:
        return int(self._of("State", "ExitCode") or 0)

    @property
    def restart_policy(self) -> str:
        return str((self._of("HostConfig", "RestartPolicy") or {}).get("Name") or "no")

    @property
    def stop_seconds(self) -> int:
        """Its own limit before it is killed, with time for the engine. -1 is no limit."""
        own = self._of("Config", "StopTimeout") or 0
        return int(3600 if own < 0 else own + 60)

    @property
    def health_test(self) -> dict[str, Any]:
        """Its times are in nanoseconds."""
        return dict(self._of("Config", "Healthcheck") or {})

    @property
    def published(self) -> list[str]:
        bound = (self._of("HostConfig", "PortBindings") or {}).items()
        tcp = (each for port, bindings in bound if port.endswith("/tcp") for each in bindings or [])
        return [f"{each.get('HostIp') or '*'}:{each['HostPort']}" for each in tcp if each.get("HostPort")]

    @property
    def bound_paths(self) -> list[str]:
        return [each["Source"] for each in self.shown.get("Mounts") or [] if each.get("Type") == "bind"]

    @property
    def has_gpus_by_hook(self) -> bool:
        requests = [each for each in self._of("HostConfig", "DeviceRequests") or [] if each.get("Driver") != "cdi"]
        visible = (each for each in self._of("Config", "Env") or [] if each.startswith("NVIDIA_VISIBLE_DEVICES="))
        by_runtime = self._of("HostConfig", "Runtime") == "nvidia" and any(
            each.partition("=")[2] not in ("", "void", "none") and "/gpu=" not in each for each in visible
        )
        named = any(each["PathOnHost"].startswith("/dev/nvidia") for each in self._of("HostConfig", "Devices") or [])
        return bool(requests or by_runtime) and not named and not self._of("HostConfig", "Privileged")

    @property
    def service(self) -> str | None:
        return self.labels.get(_SERVICE_LABEL)

    @property
    def waits_for(self) -> list[str]:
        """The services of its Compose project that must be healthy before it starts."""
        needs = (each.split(":") for each in self.labels.get(_NEEDS_LABEL, "").split(","))
        return [service for service, *how in needs if "service_healthy" in how]

    def compose_up(self, engine: str) -> str | None:
        """The command that made it, if Compose did."""
        if not (listed := self.labels.get(f"{PROJECT_LABEL}.config_files")):
            return None
        folder = self.labels.get(f"{PROJECT_LABEL}.working_dir", "")
        named = (word for each in listed.split(",") for word in ("-f", os.path.join(folder, each)))
        return shlex.join([engine, "compose", "-p", self.labels[PROJECT_LABEL], *named, "up", "-d"])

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
            shown=shown,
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


def running(engine: str, user: str | None) -> list[Container]:
    """All but our own."""
    return [each for each in inspect(engine, user, names(engine, user)) if layout.CONTAINER_LABEL not in each.labels]


def remove_ours(engine: str, name: str) -> None:
    """One of that name without our label is someone else's. Raises OSError if the engine cannot say or cannot do it."""

    def exists() -> bool:
        return any(layout.CONTAINER_LABEL in each.labels for each in inspect(engine, None, [name]))

    if exists():
        done = system.run([engine, "rm", "--force", "--volumes", "--", name])
        deadline = time.monotonic() + _REMOVAL_SECONDS  # The engine may be removing it already.
        while done.returncode and exists():
            if time.monotonic() > deadline:
                raise OSError(f"{engine}: {system.complaint(done)}")
            time.sleep(0.25)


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
        status = "running" if _is_healthy_before_its_turn(engine, user, found[0]) else found[0].health
    if status != "running":
        raise OSError(f"container {name} is {status}")


def _is_healthy_before_its_turn(engine: str, user: str | None, container: Container) -> bool:
    """Runs the container's own health command, if the engine will not for a long while."""
    kind, *words = container.health_test.get("Test") or [""]
    is_rare = container.health_test.get("Interval", 0) / 1e9 > _USUAL_HEALTH_INTERVAL
    if container.health != "starting" or not is_rare or not words:
        return False
    shell = container.shown["Config"].get("Shell") or ["/bin/sh", "-c"]
    command = [*shell, *words] if kind == "CMD-SHELL" else words
    return system.run_as(user, [engine, "exec", container.name, *command]).returncode == 0
