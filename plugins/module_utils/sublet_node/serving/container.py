"""Runs one of our scripts in the trial's image, as a unit would: unprivileged, fenced, and ended with that unit.

Podman leaves the container in the unit's own cgroup. Docker's daemon cannot, so its container gets a slice, which has
the unit's limits and which systemd empties when the unit stops. Neither needs the engine in order to stop.
"""

from __future__ import annotations

import glob
import os
import re
import resource
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from .. import files, layout, system
from ..ledger import ledger
from ..machine import gpus as gpu_listing
from ..records import Entry, Json
from ..residents import containers

# Process 1 gets no signal that it has not asked for, and must reap orphans.
_FIRST_PROCESS = "exec 3<&0; trap 'kill $!; wait $!; exit' TERM; sh \"$@\" <&3 3<&- & wait $!"
_LIMITS = {"memlock": (resource.RLIMIT_MEMLOCK, resource.RLIM_INFINITY), "nofile": (resource.RLIMIT_NOFILE, 1048576)}
_DRIVERS_GPUS = "/proc/driver/nvidia/gpus"


def command(
    image: Json, name: str, identity: Json, gpus: Sequence[int], mounts: Mapping[str, str], more: Sequence[str]
) -> list[str]:
    """To be followed by the arguments of sh. Settings reach it in a script, so that `inspect` shows none."""
    return [
        *(image["engine"], "run", "--rm", f"--name={name}", f"--label={layout.CONTAINER_LABEL}=1", "--pull=never"),
        f"--user={identity['user']}:{identity['group']}",
        *(f"--group-add={group}" for group in dict.fromkeys(identity["extra_groups"])),
        *("--cap-drop=ALL", "--security-opt=no-new-privileges", "--security-opt=label=disable"),
        *("--log-driver=none", "--no-healthcheck", "--oom-score-adj=500", "--userns=host", "--workdir=/"),
        *_gpu_options(image["gpus_by"], gpus),
        *(f"--mount=type=bind,{_field('source', path)},{_field('target', path)}{',readonly' * (mode == 'ro')}"
          for path, mode in mounts.items()),
        *more,
        *("--entrypoint=/bin/sh", image["id"], "-c", _FIRST_PROCESS, "sh"),
    ]  # fmt: skip


def _field(key: str, path: str) -> str:
    """--mount takes a line of CSV."""
    return '"{}={}"'.format(key, path.replace('"', '""')) if re.search(r'[",\n]', path) else f"{key}={path}"


def _gpu_options(way: str, gpus: Sequence[int]) -> list[str]:
    """Most images ask for all GPUs in that variable, and a node's default runtime may oblige."""
    if not gpus or way == "cdi":
        return ["--env=NVIDIA_VISIBLE_DEVICES=void", *(f"--device=nvidia.com/gpu={gpu}" for gpu in sorted(gpus))]
    listed = ",".join(map(str, sorted(gpus)))
    return [f'--gpus="device={listed}"', *(f"--device={path}" for path in _devices(gpus) if os.path.exists(path))]


def _devices(gpus: Sequence[int]) -> Iterator[str]:
    """systemd closes those that only NVIDIA's hook has opened, whenever it reloads."""
    with suppress(OSError):
        for bus in (each["bus"] for index, each in gpu_listing.details().items() if index in gpus and each["bus"]):
            information = Path(_DRIVERS_GPUS, bus, "information").read_text()
            yield from (f"/dev/nvidia{minor}" for minor in re.findall(r"Device Minor:\s*(\d+)", information))
    yield from ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")


def _limit_options() -> Iterator[str]:
    """Those of our units, or as near as this node allows: an engine fails where systemd would settle for less."""
    for name, (kind, wanted) in _LIMITS.items():
        with suppress(OSError, ValueError):
            resource.setrlimit(kind, (wanted, wanted))
            yield f"--ulimit={name}={wanted}:{wanted}"


def readable(folders: Sequence[str]) -> list[str]:
    """With what links in them lead to, as those of a hub cache's snapshot do, by the names that the links use."""
    links = (each for folder in folders for each in Path(folder).rglob("*") if each.is_symlink())
    targets = {os.path.normpath(link.parent / os.readlink(link)) for link in links}
    return list(dict.fromkeys([*folders, *sorted(filter(os.path.exists, targets))]))


def arrange(step: str, unit: str, wanted: Json, words: Sequence[str], dry_run: bool = False) -> Json:
    """Records and writes what that unit needs to run `sh WORDS` in a container. Gives its script and more settings.

    `wanted` has the image, user, gpus, cache and infiniband; and may have weights, peers and memory.
    """
    image, engine, name = wanted["image"], wanted["image"]["engine"], unit.removesuffix(".service")
    script, own_slice = f"{layout.RUN}/{name}.container.sh", f"{name.replace('-', '_')}.slice"  # A dash would nest it.
    identity = {**system.as_user(wanted["user"]), "group": system.group_id(layout.GROUP)}
    mounts = dict.fromkeys([layout.RUN, *readable(wanted.get("weights", []))], "ro")
    mounts |= dict.fromkeys([layout.WORK, wanted["cache"]], "rw")
    more = ["--network=host", "--ipc=host", "--uts=host", *["--interactive"] * ("-s" in words), *_limit_options()]
    more += [f"--device={path}" for path in sorted(glob.glob("/dev/infiniband/*[0-9m]")) if wanted["infiniband"]]
    written: dict[str, str] = {}
    if engine == "podman":
        more, settings = [*more, "--cgroups=disabled", "--sdnotify=ignore"], []
    else:
        more.append(f"--cgroup-parent={'/' * (image['cgroups'] != 'systemd')}{own_slice}")
        written[f"{layout.VOLATILE_UNITS}/system/{own_slice}"] = _slice(wanted.get("peers"), wanted.get("memory"))
        settings = [f"Requires={own_slice}", f"After={own_slice}"]
    argv = [*command(image, name, identity, wanted["gpus"], mounts, more), *words]
    written[script] = f"#!/bin/sh\nexec {shlex.join(argv)}\n"
    entries: list[Entry] = [{"kind": "path", "phase": "cleanup", "name": path} for path in written]
    # After the residents are back, so that an engine that hangs cannot keep them down.
    entries.append({"kind": "container", "phase": "cleanup", "name": name, "engine": engine, "state": "removed"})
    with ledger.required() as book:
        book.record(step, entries, dry_run)
        if not dry_run:
            containers.remove_ours(engine, name)  # A unit that was killed may have left one.
            for path, text in written.items():
                files.replace(files.resolved(path), os.fsencode(text), 0o644)
    empty = f"-/bin/systemctl kill --signal=KILL {own_slice}"
    return {"script": script, "needs": settings, "after_stop": empty if settings else None}


def _slice(peers: Sequence[str] | None, memory: int | None) -> str:
    lines = ["[Unit]", "Description=A container of sublet's", "StopWhenUnneeded=yes", "[Slice]"]
    lines += [f"MemoryMax={memory}"] if memory else []
    lines += ["IPAddressDeny=any", f"IPAddressAllow={' '.join(peers)}"] if peers else []
    return "\n".join([*lines, ""])
