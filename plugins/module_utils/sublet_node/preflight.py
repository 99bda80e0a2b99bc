"""Read-only checks of one node. Every check runs, so that all findings come at once."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterator
from typing import Any

from . import gpus, layout, quiet, shm, system
from .findings import Finding

Settings = dict[str, Any]
Ports = dict[str, list[list[int]]]  # for each use, ranges as [first, last]

# The runtime is resolved for this C library: Ubuntu 22.04's.
OLDEST_GLIBC = (2, 35)
FIRST_LOGIN_UID = 1000


def inspect(host: Settings, ports: Ports, object_store: int) -> tuple[list[Finding], list[str]]:
    """Findings, which stop the trial, and notes, which do not."""
    findings = [*_system(), *_gpus(host), *_fabric(host), *_user(host), *_ports(ports)]
    findings += shm.ram_findings(object_store, system.is_running(layout.RAY_UNIT))
    plan = quiet.plan(host["residents"])
    unwell = [each for each in plan.health if each["state"] == "unhealthy"]
    return findings + plan.findings, [f"{each['name']} is unhealthy already: {each['problem']}" for each in unwell]


def _system() -> Iterator[Finding]:
    fix = "Use a node with systemd and glibc {}.{} or later, such as Ubuntu 22.04 or Debian 12.".format(*OLDEST_GLIBC)
    if not os.path.isdir("/run/systemd/system"):
        yield Finding("unsupported-node", "systemd does not manage this node", fix)
    library, version = platform.libc_ver()
    if library != "glibc" or tuple(map(int, version.split(".")[:2])) < OLDEST_GLIBC:
        yield Finding("unsupported-node", f"The C library is {library or 'unknown'} {version}".strip(), fix)


def _gpus(host: Settings) -> Iterator[Finding]:
    if not host["gpus"]:
        return
    fix = "Check nvidia-smi on the node, or correct sublet_gpus."
    try:
        listed = sorted(gpus.listing())
    except OSError as error:
        yield Finding("gpu-missing", str(error), fix)
        return
    if not set(host["gpus"]) <= set(listed):
        yield Finding("gpu-missing", f"The inventory lends GPUs {host['gpus']}; the driver lists {listed}", fix)


def _fabric(host: Settings) -> Iterator[Finding]:
    usable = {name: address for name, address in system.addresses().items() if name != "lo"}
    if host["fabric_interface"] not in usable:
        choices = ", ".join(f"{name} ({address})" for name, address in usable.items())
        message = f"{host['fabric_interface']} is not an interface that is up with an IPv4 address"
        yield Finding("fabric-interface", message, f"Set sublet_fabric_interface to one of: {choices}.")


def _user(host: Settings) -> Iterator[Finding]:
    account = system.account(host["user"])
    if account and not 0 < account.pw_uid < FIRST_LOGIN_UID:
        why = "is root" if account.pw_uid == 0 else "is a login user, whose /dev/shm files go when it logs out"
        fix = "Set sublet_user to a system user, or to a new name that sublet creates for the loan."
        yield Finding("serving-user", f"{host['user']} {why}", fix)
    folder = host["store"]
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    if system.run(["test", "-x", folder], **system.as_user(host["user"])).returncode:
        fix = "Set sublet_store to a folder whose parents every user may enter."
        yield Finding("serving-user", f"{host['user']} cannot enter {folder}", fix)


def _ports(ports: Ports) -> Iterator[Finding]:
    listening = system.listening_ports()
    if system.is_running(layout.TRANSFER_UNIT):
        listening.discard(ports["ray"][0][0] + layout.TRANSFER_PORT_OFFSET)
    ours = {
        "ray": (layout.RAY_UNIT, "Move our Ray with sublet_ray_port, on every node."),
        "server": (layout.SERVER_UNIT, "Set another port under serve in the trial."),
    }
    for use, (unit, fix) in ours.items():
        taken = sorted(port for first, last in ports[use] for port in listening if first <= port <= last)
        if taken and not system.is_running(unit):
            yield Finding("port-in-use", f"Something listens on port {', '.join(map(str, taken))}", fix)
