"""The driver's own listing of GPUs and who is on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import system


def _query(option: str, fields: Sequence[str]) -> list[list[str]]:
    """The last field is a name, which may itself hold commas."""
    done = system.run(["nvidia-smi", f"--{option}={','.join(fields)}", "--format=csv,noheader,nounits"], 30)
    if done.returncode:
        raise OSError(f"nvidia-smi: {system.complaint(done)}")
    rows = [[cell.strip() for cell in line.split(",", len(fields) - 1)] for line in done.stdout.splitlines()]
    return [row for row in rows if len(row) == len(fields)]


def _mib(cell: str) -> int | None:
    """None for [N/A] and its kin."""
    return int(cell) if cell.isdigit() else None


def listing() -> dict[int, dict[str, Any]]:
    rows = _query("query-gpu", ("index", "uuid", "memory.total", "memory.free", "name"))
    return {
        int(index): {"uuid": uuid, "total_mib": _mib(total), "free_mib": _mib(free), "name": name}
        for index, uuid, total, free, name in rows
    }


def processes() -> list[dict[str, Any]]:
    indices = {gpu["uuid"]: index for index, gpu in listing().items()}
    rows = _query("query-compute-apps", ("gpu_uuid", "pid", "used_gpu_memory", "process_name"))
    return [
        {"gpu": indices.get(uuid), "pid": int(pid), "mib": _mib(mib), "name": name}
        for uuid, pid, mib, name in rows
        if pid.isdigit()
    ]


def held_by(group: int) -> set[int]:
    return {each["gpu"] for each in processes() if system.group_of_process(each["pid"]) == group}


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
