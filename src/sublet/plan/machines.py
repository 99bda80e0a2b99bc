"""The fleet's hardware: as measured, with the inventory's declarations for whatever was not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sublet.engines.vllm import running
from sublet.launch.fleet import Fleet, Node, ranked
from sublet.plan import declared
from sublet_node.findings import Refusal, refusal
from sublet_node.machine import shm

# Payload bytes a second on one lane.
_LANE = {1: 0.25e9, 2: 0.5e9, 3: 0.985e9, 4: 1.969e9, 5: 3.938e9, 6: 7.563e9}


@dataclass(frozen=True)
class Gpu:
    node: str
    index: int
    memory: int
    unified: bool = False
    pcie: float | None = None  # bytes a second
    name: str = ""


@dataclass(frozen=True)
class Machine:
    name: str
    gpus: tuple[Gpu, ...]  # those that it lends
    ram: int
    ram_of_others: int = 0  # in use, and not freed by pausing the residents
    ram_of_residents: int = 0
    link_mbit: float | None = None
    is_head: bool = False
    address: str = ""
    measured: bool = False
    rounds_pinned: bool = True
    ram_share: float = 0.95  # above which Ray kills workers


def of_fleet(fleet: Fleet, measured: Mapping[str, Mapping[str, Any]]) -> list[Machine]:
    """The nodes that lend GPUs. `measured` holds the results of `sublet_node.machine.hardware.measure`."""
    machines, findings = [], []
    for node in (node for node in fleet if node.host["gpus"]):
        try:
            machines.append(_machine(node, measured.get(node.name, {})))
        except Refusal as refused:
            findings += refused.findings
    if findings:
        raise Refusal(*findings)
    return machines


def _machine(node: Node, found: Mapping[str, Any]) -> Machine:
    given, env = declared.of(node), {name: str(value) for name, value in node.host["env"].items()}
    listed = {gpu["index"]: gpu for gpu in found.get("gpus", [])}
    gpus = []
    for index in sorted(node.host["gpus"]):
        gpu = listed.get(index, {})
        # CUDA does not see what the driver keeps for itself.
        seen = gpu.get("total_mib") and gpu["total_mib"] - (gpu.get("reserved_mib") or 0)
        if not (memory := (seen or 0) << 20 or given.gpu_memory.get(index)):
            said = found.get("gpu_problem") or f"the driver {'gives none' if gpu else 'does not list it'}"
            fix = "Check nvidia-smi on the node, or declare gpu_memory in its sublet_hardware."
            raise refusal("gpu-missing", f"The memory of GPU {index} is unknown: {said}", fix, node.name)
        lane = _LANE.get(gpu.get("pcie_generation") or given.pcie_generation or 0)
        pcie = lane and lane * (gpu.get("pcie_lanes") or given.pcie_lanes)
        gpus.append(Gpu(node.name, index, memory, gpu.get("unified", given.unified), pcie, gpu.get("name", "")))
    return Machine(
        name=node.name,
        gpus=tuple(gpus),
        ram=found.get("ram") or given.ram,
        ram_of_others=found.get("ram_of_others", given.ram_in_use),
        ram_of_residents=found.get("ram_of_residents", 0),
        link_mbit=found.get("link_mbit") or given.link_mbit,
        is_head=node.host["is_head"],
        address=node.facts.get("address") or "",
        measured=bool(found),
        rounds_pinned=env.get(running.UNROUNDED_PINNING, "0") == "0",
        ram_share=_ram_share(env, node.name),
    )


def _ram_share(env: Mapping[str, str], node: str) -> float:
    try:
        return shm.ray_threshold(env)
    except ValueError as error:
        message = f"RAY_memory_usage_threshold is not a number: {error}"
        raise refusal("bad-inventory", message, "Correct sublet_env.", node) from error


def by_rank(machines: Sequence[Machine], count: int) -> list[Gpu]:
    head = next((each.name for each in machines if each.is_head), "")
    used = ranked({each.name: each.gpus for each in machines}, head, {e.name: e.address for e in machines}, count)
    return [gpu for gpus in used.values() for gpu in gpus]
