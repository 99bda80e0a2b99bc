"""What runs a container from outside, and would remove it or start it again if only the container were stopped."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

from .. import system
from ..machine import owners, processes
from . import containers
from .containers import Container

_ORCHESTRATORS = {
    "com.docker.swarm.task.id": "Docker Swarm",
    "io.kubernetes.pod.name": "Kubernetes",
    "com.hashicorp.nomad.alloc_id": "Nomad",
}
_CLIENTS = {*containers.ENGINES, "docker-compose", "podman-compose"}


def orchestrator_of(container: Container) -> str | None:
    return next((name for label, name in _ORCHESTRATORS.items() if label in container.labels), None)


def unit_of(container: Container, user: str | None) -> owners.Owner | None:
    """The unit that Podman's label names, or else the one in which a client is attached to the container."""
    # podman-compose sets this label whether or not such a unit runs the project.
    if (named := container.labels.get("PODMAN_SYSTEMD_UNIT")) and system.is_running(named, user):
        return owners.Owner("unit", named, user)
    for client in processes.table().values():
        if _CLIENTS & set(map(os.path.basename, client.argv[:2])) and _is_attached(client, container):
            owner = owners.of_process(client.pid)
            if owner.kind == "unit" and not owners.hosts_others(owner.name):
                return owner
    return None


def _is_attached(client: processes.Process, container: Container) -> bool:
    words = [part for word in client.argv[1:] for part in (word.split("=", 1) if word.startswith("--") else [word])]
    if "compose" in words[:3] or any(each.endswith("-compose") for each in client.argv[:2]):
        return "up" in words and _is_its_project(client, words, container)
    verb = next((word for word in words if word in ("run", "start", "attach", "wait", "exec", "logs")), None)
    if verb == "run":
        name = _value(words, "--name")
        return name == container.name if name else container.image in words and _began_together(client, container)
    is_named = any(word == container.name or (len(word) >= 12 and container.id.startswith(word)) for word in words)
    return verb in ("start", "attach", "wait") and is_named


def _began_together(client: processes.Process, container: Container) -> bool:
    """Another container of the same image may have been running for days."""
    inside = processes.read(container.pid)
    return inside is None or inside.started >= client.started


def _is_its_project(client: processes.Process, words: Sequence[str], container: Container) -> bool:
    if project := _value(words, "-p") or _value(words, "--project-name"):
        return project == container.labels.get(containers.PROJECT_LABEL)
    file = _value(words, "-f") or _value(words, "--file") or ""
    with suppress(OSError):
        cwd = os.readlink(f"/proc/{client.pid}/cwd")
        folder = os.path.join(cwd, _value(words, "--project-directory") or os.path.dirname(file))
        return os.path.samefile(folder, container.labels.get(f"{containers.PROJECT_LABEL}.working_dir", ""))
    return False


def _value(words: Sequence[str], flag: str) -> str | None:
    return next((value for word, value in zip(words, words[1:]) if word == flag), None)
