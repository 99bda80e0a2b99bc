"""What a plan needs to know of a node: its GPUs, its RAM and who uses it, and its link. Reads only."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import system
from ..residents import residents
from . import gpus, owners
from .owners import Owner

INTERFACES = "/sys/class/net"


def measure(interface: str, declared: Sequence[residents.Resident]) -> dict[str, Any]:
    processes = owners.of_every_process()

    def ram_of(wanted: set[Owner]) -> int:
        return sum(owners.private_ram(pid) for pid, owner in processes.items() if owner in wanted)

    total, theirs = system.total_ram(), ram_of({owner for each in declared for owner in owners_of(each)})
    ours = ram_of({owner for owner in processes.values() if owner.is_trials})
    return {
        **gpus_and_links(),
        "ram": total,
        "ram_of_residents": theirs,
        "ram_of_others": max(0, total - system.available_ram() - theirs - ours),
        "link_mbit": link_speed(interface),
    }


def gpus_and_links() -> dict[str, Any]:
    try:
        listed, links = gpus.listing(), gpus.links()
    except OSError as error:
        return {"gpus": [], "gpu_problem": str(error)}
    reserved = gpus.reserved()
    found = [
        {"index": index, **gpu, **links.get(index, {}), "reserved_mib": reserved.get(index)}
        for index, gpu in listed.items()
    ]
    return {"gpus": found, "gpu_problem": None}


def link_speed(interface: str) -> int | None:
    """In Mbit/s. A virtual interface gives -1, or an error."""
    with suppress(OSError, ValueError):
        return max(0, int(Path(INTERFACES, interface, "speed").read_text())) or None
    return None


def owners_of(resident: residents.Resident) -> list[Owner]:
    """A resident with stop and start commands has no known cgroup, so its RAM counts as staying in use."""
    kind, user = residents.kind_of(resident), resident.get("user") or None
    if kind == "unit":
        return [Owner("unit", system.unit(residents.unit_of(resident), user=user)["Id"], user)]
    with suppress(OSError):
        if kind != "command":
            engine, found = residents.containers_of(resident)
            return [Owner(engine, each.id, user) for each in found]
    return []
