"""Who is on the GPUs, as residents to propose: each process's unit or container, with a likely check."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .. import client, system
from ..machine import gpus, owners, processes
from ..machine.owners import Owner
from . import containers, supervisors

# Ports from here up belong to torch.distributed, NCCL and Gloo, which a stray request can upset.
_FIRST_INTERNAL_PORT = 29500
_MOST_PORTS = 4
_COMPLETING_SERVERS = ("vllm", "sglang", "llamacpp")
_LOOPBACK = {"*": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]", "": "127.0.0.1"}


class NotProposed(Exception):
    """In words that follow the process's name."""


def find() -> list[dict[str, Any]]:
    """Each has its `processes`, and either a `resident` or the reason `why_not`."""
    everyone = owners.of_every_process()
    on_gpus: dict[Owner, list[dict[str, Any]]] = {}
    for process in gpus.processes():
        on_gpus.setdefault(everyone.get(process["pid"], Owner("none")), []).append(process)
    found: list[dict[str, Any]] = []
    for owner, held in on_gpus.items():
        try:
            resident, published = _resident(owner)
        except (NotProposed, OSError) as reason:
            found.append({"processes": held, "why_not": str(reason)})
            continue
        # Several containers of one Compose project are one resident.
        same = next((each for each in found if resident.items() <= each.get("resident", {}).items()), None)
        if not same:
            found.append(same := {"processes": [], "resident": resident})
        same["processes"] += held
        pids = {pid for pid, each in everyone.items() if each == owner}
        if "check" not in same["resident"] and (check := likely_check(published or _listening(pids))):
            same["resident"]["check"] = check
    for each in (each for each in found if "resident" in each):
        if None not in (used := {process["gpu"] for process in each["processes"]}):
            each["resident"]["gpus"] = sorted(used)
    return found


def _resident(owner: Owner) -> tuple[dict[str, Any], list[str]]:
    """And the addresses that a container publishes."""
    if owner.kind == "kubernetes":
        raise NotProposed("is in a Kubernetes pod, which sublet cannot hold down; drain the node first")
    if owner.kind == "none":
        raise NotProposed("is in no service or container; declare it with stop and start commands, or have it ended")
    if owner.kind == "unit":
        return _unit(owner.name, owner.user), []
    listed = containers.names(owner.kind, owner.user, f"--filter=id={owner.name}")
    container = next(iter(containers.inspect(owner.kind, owner.user, listed)), None)
    if not container:
        raise NotProposed(f"is in container {owner.name[:12]}, which {owner.kind} does not list")
    shown = system.run_as(owner.user, [owner.kind, "port", container.name]).stdout
    published = re.findall(r"/tcp -> (\S+)", shown)
    if manager := supervisors.orchestrator_of(container):
        raise NotProposed(f"is in container {container.name}, which {manager} would replace; drain the node first")
    if unit := supervisors.unit_of(container, owner.user):
        return _unit(unit.name, unit.user), published
    if container.removed_on_stop:
        raise NotProposed(f"is in container {container.name}, which was run with --rm; declare whatever starts it")
    project = container.labels.get(containers.PROJECT_LABEL)
    what = {"name": project, "compose": project} if project else {"name": container.name, "container": container.name}
    return {**what, "engine": owner.kind, **({"user": owner.user} if owner.user else {})}, published


def _unit(name: str, user: str | None) -> dict[str, Any]:
    if owners.Owner("unit", name, user).is_trials:
        raise NotProposed("belongs to a sublet trial; the residents that it has paused show only after its teardown")
    if owners.hosts_others(name):
        raise NotProposed(f"runs under {name}, which also hosts a desktop or others' jobs")
    if system.unit(name, "Transient", user=user).get("Transient") == "yes":
        raise NotProposed(f"runs in the transient unit {name}, which could not be started again")
    return {"name": name.removesuffix(".service"), "unit": name, **({"user": user} if user else {})}


def _listening(pids: set[int]) -> list[str]:
    with suppress(OSError):
        return [address for address, holders in processes.listeners().items() if holders & pids]
    return []


def likely_check(addresses: Sequence[str]) -> dict[str, Any] | None:
    """Only GETs are sent: a completion could make an idle server load a model."""
    hosts: dict[int, str] = {}
    for host, _, port in sorted(address.rpartition(":") for address in addresses):
        hosts.setdefault(int(port), _LOOPBACK.get(host := host.partition("%")[0], host))
    targets = [f"{hosts[port]}:{port}" for port in sorted(hosts) if port < _FIRST_INTERNAL_PORT][:_MOST_PORTS]
    for path in ("/v1/models", "/health", "/healthz", "/"):
        for target in targets:
            with suppress(AttributeError, LookupError, OSError, TypeError, ValueError):
                page = client.fetch(f"http://{target}{path}", timeout=2)
                if path != "/v1/models":
                    return {"http": f"http://{target}{path}"}
                if json.loads(page)["data"][0].get("owned_by") in _COMPLETING_SERVERS:
                    return {"completion": f"http://{target}"}
    return {"tcp": targets[0]} if targets else None


def programs() -> list[str]:
    """What the GPUs' processes were started as, which shows the environments that they use."""
    words: list[str] = []
    for process in gpus.processes():
        with suppress(OSError), open(f"{owners.PROC}/{process['pid']}/cmdline", "rb") as file:
            words += os.fsdecode(file.read()).split("\0")[:2]
    return [word for word in words if word.startswith("/")]
