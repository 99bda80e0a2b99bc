"""What else runs on a node: on the lent GPUs, and any Ray that is not ours."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import system
from ..findings import Finding
from ..records import Host
from ..residents import residents
from . import gpus, hardware, owners
from .owners import Owner

_FIX = (
    "Add its service to sublet_residents, with this GPU among its gpus; ask its owner; or lower "
    "gpu-memory-utilization. sublet never kills it."
)


def on_gpus(host: Host, share: float, stopped: Sequence[Owner]) -> Iterator[tuple[Finding, bool]]:
    """Who will still be there once the residents are paused, and whether that is sure to leave too little."""
    everyone, declared = owners.of_every_process(), host["residents"]
    leaving = {*stopped, *(owner for each in declared for owner in hardware.owners_of(each))}
    kinds = set(map(residents.kind_of, declared))

    def may_be_declared(owner: Owner) -> bool:
        """A stop command may end anything, and a unit may run a container."""
        return "command" in kinds or (bool(kinds) and owner.kind in ("docker", "podman"))

    with suppress(OSError):
        listed, processes = gpus.listing(), gpus.processes()
        for index in host["gpus"]:
            here = [(each, everyone.get(each["pid"], Owner("none"))) for each in processes if each["gpu"] == index]
            staying = [(each, owner) for each, owner in here if not (owner in leaving or owner.is_trials)]
            if index not in listed or not (total := listed[index]["total_mib"]):
                continue
            held = sum(each["mib"] or 0 for each, owner in staying if not may_be_declared(owner))
            spare = f"the trial leaves {total * (1 - share):.0f} MiB to others"
            if staying:
                message = f"GPU {index} is also used by {', '.join(_named(*each) for each in staying)}; {spare}"
                yield Finding("gpu-busy", message, _FIX), held > total * (1 - share)
            elif (unlisted := _unlisted(listed[index], [each for each, _ in here])) > total * (1 - share):
                message = f"{unlisted} MiB of GPU {index} belong to no listed process, as with a desktop; {spare}"
                yield Finding("gpu-busy", message, "Lower gpu-memory-utilization."), False


def _unlisted(gpu: dict[str, Any], processes: Sequence[dict[str, Any]]) -> int:
    sizes = [gpu["free_mib"], *(each["mib"] for each in processes)]
    return 0 if None in sizes or gpu["unified"] else int(gpu["total_mib"] - sum(sizes))


def _named(process: dict[str, Any], owner: Owner) -> str:
    where = {"unit": f" in {owner.name}", "none": ""}.get(owner.kind, f" in a {owner.kind} container")
    return f"{process['name']} (pid {process['pid']}, {'?' if process['mib'] is None else process['mib']} MiB){where}"


def other_rays(declared: Sequence[residents.Resident]) -> Iterator[Finding]:
    paused = {owner for each in declared if each.get("ray") for owner in hardware.owners_of(each)}
    if any(each.get("ray") and residents.kind_of(each) == "command" for each in declared):
        return
    for pid, owner in owners.of_every_process().items():
        with suppress(OSError):
            stays = not (owner in paused or owner.is_trials)
            if stays and Path(owners.PROC, str(pid), "comm").read_text(errors="replace") == "raylet\n":
                user = system.user_name(Path(owners.PROC, str(pid)).stat().st_uid)
                where = f" in {owner.name}" * (owner.kind == "unit")
                message = f"{user} runs a Ray here (pid {pid}{where}). It is left running, and may give out the GPUs"
                yield Finding("owners-ray", message, "To pause it for the loan, declare it a resident with ray: true.")
