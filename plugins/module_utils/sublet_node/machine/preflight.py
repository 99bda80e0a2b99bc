"""Read-only checks of one node. Every check runs, so that all findings come at once."""

from __future__ import annotations

import glob
import itertools
import os
import platform
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .. import layout, system
from ..findings import Finding
from ..records import Host
from ..residents import quiet, residents
from ..serving import fence
from . import access, discovery, equipment, gpus, hardware, images, neighbours, owners, shm, trust
from .owners import Owner

Settings = dict[str, Any]
Ports = dict[str, list[list[int]]]  # for each use, ranges as [first, last]

# The runtime is resolved for this C library: Ubuntu 22.04's. Many locks need less, and none less than conda-forge does.
OLDEST_GLIBC = (2, 35)
LEAST_GLIBC = (2, 28)
# For Type=exec and StandardOutput=append:
LEAST_SYSTEMD = 240
FIRST_LOGIN_UID = 1000


def inspect(host: Host, wanted: Settings) -> dict[str, Any]:
    """Its findings have not been set against the waivers. The rest is for the controller's checks."""
    host = {**host, "gpus": wanted.get("gpus", host["gpus"]), "env": wanted.get("env", host["env"])}
    if not (takes_part := wanted.get("takes_part", True)):
        host = {**host, "gpus": [], "environment": None}
    began, plan, borrowing = time.time(), quiet.plan(host["residents"], gpus=host["gpus"]), wanted["borrowing"]
    leaving: Host = {**host, "residents": residents.in_the_way(host["residents"], host["gpus"])}
    findings = [*_system(), *_gpus(host), *(_fabric(host) if wanted.get("has_fabric", True) else ()), *_user(host)]
    findings += [*_ports(wanted["ports"]), *plan.findings, *(fence.findings() if wanted.get("is_fenced") else ())]
    if takes_part:
        findings += _memory(host, wanted["object_store"], wanted.get("has_ray", True))
    findings += map(Finding.as_warning, _versions(host, wanted["versions"]))
    findings += map(Finding.as_warning, [*neighbours.other_rays(host["residents"]), *equipment.narrow_links(host)])
    findings += (replace(each, stops=borrowing) for each in quiet.harm_of_reloading(host["residents"], plan))
    findings += trust.findings(host)
    for each in plan.health:
        if each["state"] == "unhealthy":
            message = f"{each['name']} is unhealthy already: {each['problem']}"
            fix = "Tell its owner. It is started again after the loan, and its state is not held against the trial."
            findings.append(Finding("resident-unhealthy", message, fix, stops=False))
    if host["gpus"] and not any(each.id == "gpu-missing" for each in findings):
        has_image = wanted.get("has_image")  # It brings its own CUDA and compilers, which the rehearsal tries.
        findings += images.findings(host["container_engine"]) if has_image else equipment.findings(host, wanted)
        findings += equipment.unusable_modes(host)
        stopped = [Owner("unit", each["name"], each.get("user")) for each in plan.entries if each["kind"] == "unit"]
        for finding, is_sure in neighbours.on_gpus(leaving, wanted["gpu_share"], stopped):
            findings.append(replace(finding, stops=bool(is_sure and borrowing)))
    return {
        "unjudged_findings": [each.to_json() for each in findings],  # As `findings`, a waived warning would be shown.
        "hardware": hardware.measure(host["fabric_interface"], leaving["residents"]) if host["gpus"] else {},
        "glibc": platform.libc_ver()[1],
        "networks": list(discovery.networks()),
        "free": system.space(host["store"])[1],
        "has_weights": bool(glob.glob(f"{host['store']}/checkpoints/*.json")),
        "began": began,
        "ended": time.time(),
    }


def _versions(host: Host, wanted: dict[str, str]) -> Iterator[Finding]:
    """By the names of its files. The runtime step runs it."""
    if host["environment"] and wanted:
        found = discovery.releases(host["environment"])
        if odd := [name for name in wanted if found.get(name, "unknown") not in ("unknown", wanted[name])]:
            listed = ", ".join(f"{name} {found[name]} and not {wanted[name]}" for name in odd)
            fix = "Nothing: the runtime step builds a matching one in the store. Or change runtime in the trial."
            yield Finding("version-mismatch", f"{host['environment']} has {listed}", fix)


def _memory(host: Host, object_store: int, has_ray: bool = True) -> Iterator[Finding]:
    """Ray starts beside the residents, and its monitor counts their memory too."""
    is_live = shm.is_in_use()
    yield from (short := shm.ram_findings(object_store, is_live))
    yield from shm.size_findings(object_store, is_live)
    with suppress(ValueError):
        used, limit = 1 - system.available_ram() / system.total_ram(), shm.ray_threshold(host["env"])
        if has_ray and used > limit and not short:
            message = f"{used:.0%} of the host's RAM is in use, and Ray kills its workers above {limit:.0%}"
            yield Finding("ram-short", message, "Have memory freed, or raise RAY_memory_usage_threshold in sublet_env.")


def _system() -> Iterator[Finding]:
    fix = "Use a node with a current systemd and glibc, such as Ubuntu 22.04, Debian 12 or RHEL 9."
    if not os.path.isdir("/run/systemd/system"):
        yield Finding("unsupported-node", "systemd does not manage this node", fix)
    release = re.match(r"systemd (\d+)", system.run(["systemd-run", "--version"]).stdout)
    if release and int(release[1]) < LEAST_SYSTEMD:
        yield Finding("unsupported-node", f"Its systemd is {release[1]}, and our units need {LEAST_SYSTEMD}", fix)
    library, version = platform.libc_ver()
    if library != "glibc" or tuple(map(int, version.split(".")[:2])) < LEAST_GLIBC:
        yield Finding("unsupported-node", f"The C library is {library or 'unknown'} {version}".strip(), fix)


def _gpus(host: Host) -> Iterator[Finding]:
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


def _fabric(host: Host) -> Iterator[Finding]:
    usable = {name: address for name, address in system.addresses().items() if name != "lo"}
    if host["fabric_interface"] not in usable:
        choices = ", ".join(f"{name} ({address})" for name, address in usable.items())
        message = f"{host['fabric_interface']} is not an interface that is up with an IPv4 address"
        yield Finding("fabric-interface", message, f"Set sublet_fabric_interface to one of: {choices}.")


def _user(host: Host) -> Iterator[Finding]:
    account = system.account(host["user"])
    if account and not 0 < account.pw_uid < FIRST_LOGIN_UID:
        why = "is root" if account.pw_uid == 0 else "is a login user, whose /dev/shm files go when it logs out"
        fix = "Set sublet_user to a system user, or to a new name that sublet creates for the loan."
        yield Finding("serving-user", f"{host['user']} {why}", fix)
    folder = host["store"]
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    if not access.allows(host["user"], os.X_OK, folder):
        fix = "Set sublet_store to a folder whose parents every user may enter."
        yield Finding("serving-user", f"{host['user']} cannot enter {folder}", fix)
    if os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0):
        message = f"{folder} is mounted noexec, so neither an environment nor a compiled kernel could run there"
        yield Finding("serving-user", message, "Set sublet_store to another filesystem.")


def _ports(ports: Ports) -> Iterator[Finding]:
    listening = system.listening_ports()
    lodgers = {layout.TRANSFER_UNIT: layout.TRANSFER_PORT_OFFSET, layout.BEACON_UNIT: layout.BEACON_PORT_OFFSET}
    for (first, _), (unit, offset) in itertools.product(ports["ray"], lodgers.items()):
        if first + offset in listening and system.is_running(unit):
            listening.discard(first + offset)
    ours = {
        "ray": (system.is_running(layout.RAY_UNIT), "Move sublet's ports with sublet_ray_port, on every node."),
        "server": (False, "Set another port under serve in the trial."),
    }
    for use, (is_ours, fix) in ours.items():
        taken = sorted(port for first, last in ports[use] for port in listening if first <= port <= last)
        if taken and not (is_ours or owners.server_runs()):
            yield Finding("port-in-use", f"Something listens on port {', '.join(map(str, taken))}", fix)
