"""The driver's own listing of GPUs and who is on them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from .. import system

# These have no memory of their own. A MIG parent or a restricted container also reports none, so the name decides.
_UNIFIED = re.compile(r"\b(GB10|Orin|Thor|nvgpu)\b")
_LOST, _FELL_OFF = re.compile("Unable to determine the device handle|GPU is lost"), 15


class Lost(OSError):
    """A GPU has fallen off the bus, and the driver will say no more."""


def _query(option: str, fields: Sequence[str]) -> list[list[str]]:
    """The last field may be a name, which may itself hold commas."""
    done = system.run(["nvidia-smi", f"--{option}={','.join(fields)}", "--format=csv,noheader,nounits"], 30)
    rows = [[cell.strip() for cell in line.split(",", len(fields) - 1)] for line in done.stdout.splitlines()]
    rows = [row for row in rows if len(row) == len(fields)]
    has_lost_one = done.returncode == _FELL_OFF or _LOST.search(done.stdout + done.stderr)
    if done.returncode and not (has_lost_one and rows):  # Some drivers still list the others.
        raise (Lost if has_lost_one else OSError)(f"nvidia-smi: {system.complaint(done)}")
    return rows


def _number(cell: str) -> int | None:
    """None for [N/A] and its kin."""
    return int(cell) if cell.isdecimal() else None


def listing() -> dict[int, dict[str, Any]]:
    """A unified GPU's memory is the node's RAM, and vLLM takes what the kernel calls available as free."""
    found = {}
    for index, uuid, total, free, name in _query("query-gpu", ("index", "uuid", "memory.total", "memory.free", "name")):
        unified = bool(_UNIFIED.search(name))
        memory = (system.total_ram() >> 20, system.available_ram() >> 20) if unified else map(_number, (total, free))
        if index.isdecimal():  # Warnings come on standard output too.
            sizes = dict(zip(("total_mib", "free_mib"), memory))
            found[int(index)] = {"uuid": uuid, **sizes, "name": name, "unified": unified}
    return found


def links() -> dict[int, dict[str, int | None]]:
    """Each GPU's PCIe link at its best: the current generation and width drop while it idles."""
    rows = _query("query-gpu", ("index", "pcie.link.gen.max", "pcie.link.width.max"))
    return {
        int(index): {"pcie_generation": _number(generation), "pcie_lanes": _number(lanes)}
        for index, generation, lanes in rows
        if index.isdecimal()
    }


def reserved() -> dict[int, int | None]:
    """The MiB that the driver keeps for itself. Drivers before 510 do not say."""
    try:
        rows = _query("query-gpu", ("index", "memory.reserved"))
    except OSError:
        return {}
    return {int(index): _number(mib) for index, mib in rows if index.isdecimal()}


def details() -> dict[int, dict[str, Any]]:
    """The driver, the compute capability's two parts, and the PCI address as sysfs spells it. Each may be None."""
    try:
        rows = _query("query-gpu", ("index", "driver_version", "pci.bus_id", "compute_cap"))
    except OSError:  # Drivers before 510 have no such field.
        rows = [[*row, ""] for row in _query("query-gpu", ("index", "driver_version", "pci.bus_id"))]
    return {
        int(index): {
            "driver": driver if re.fullmatch(r"\d+(\.\d+)*", driver) else None,
            "bus": re.sub(r"^0{4}(?=\w{4}:)", "", bus.lower()) if ":" in bus else None,
            "capability": _number(capability.partition(".")[0]),
            "minor": _number(capability.partition(".")[2]),
        }
        for index, driver, bus, capability in rows
        if index.isdecimal()
    }


def modes() -> dict[int, dict[str, str]]:
    rows = _query("query-gpu", ("index", "compute_mode", "mig.mode.current"))
    return {int(index): {"compute": compute, "mig": mig} for index, compute, mig in rows if index.isdecimal()}


def processes() -> list[dict[str, Any]]:
    indices = {gpu["uuid"]: index for index, gpu in listing().items()}
    rows = _query("query-compute-apps", ("gpu_uuid", "pid", "used_gpu_memory", "process_name"))
    return [
        {"gpu": indices.get(uuid), "pid": int(pid), "mib": _number(mib), "name": name}
        for uuid, pid, mib, name in rows
        if pid.isdecimal()
    ]


def held_by(group: int) -> set[int]:
    try:
        return {each["gpu"] for each in processes() if system.group_of_process(each["pid"]) == group}
    except Lost:
        return set()


def shortage(indices: Sequence[int], share: float) -> str | None:
    """Why these GPUs are not ready, if they are not. A desktop's GPU is never empty, so a share is enough."""
    gpus, problems = listing(), []
    for index in indices:
        gpu = gpus.get(index)
        if gpu is None:
            problems.append(f"GPU {index} is not listed")
        elif None not in (gpu["total_mib"], gpu["free_mib"]) and gpu["free_mib"] < share * gpu["total_mib"]:
            holders = [
                f"{each['name']} (pid {each['pid']}, {'?' if each['mib'] is None else each['mib']} MiB)"
                for each in processes()
                if each["gpu"] == index
            ]
            problems.append(
                f"GPU {index} has {gpu['free_mib']} MiB free of the {share * gpu['total_mib']:.0f} needed, "
                f"held by {', '.join(holders) or 'no listed process'}"
            )
    return "; ".join(problems) or None
