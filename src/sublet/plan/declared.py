"""A node's `sublet_hardware`, and quantities as people write them."""

import re
from dataclasses import dataclass
from typing import Any

from sublet.launch.fleet import Node
from sublet_node.findings import refusal


@dataclass(frozen=True)
class Declared:
    gpu_memory: dict[int, int]  # by index; empty if it is not given
    ram: int
    ram_in_use: int
    unified: bool
    pcie_generation: int | None
    pcie_lanes: int
    link_mbit: float | None


def of(node: Node) -> Declared:
    given = {name: value for name, value in node.host["hardware"].items() if value is not None}
    try:
        return Declared(
            gpu_memory=_for_each(node.host["gpus"], given["gpu_memory"]) if "gpu_memory" in given else {},
            ram=memory(given["ram"]) if "ram" in given else 0,
            ram_in_use=memory(given["ram_in_use"]) if "ram_in_use" in given else 0,
            unified=given.get("unified", False),
            pcie_generation=given.get("pcie_generation"),
            pcie_lanes=given.get("pcie_lanes", 16),
            link_mbit=megabits(given["link"]) if "link" in given else None,
        )
    except ValueError as error:
        raise refusal("bad-inventory", f"sublet_hardware: {error}", "Correct the inventory.", node.name) from error


def _for_each(gpus: list[int], sizes: Any) -> dict[int, int]:
    listed = sizes if isinstance(sizes, list) else [sizes] * len(gpus)
    if len(listed) != len(gpus):
        raise ValueError(f"gpu_memory is one size, or one for each of the {len(gpus)} in sublet_gpus")
    return dict(zip(gpus, map(memory, listed), strict=True))


def memory(text: Any) -> int:
    """Memory is sold in binary units, so a 96 GB card has 96 GiB."""
    if not (parts := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([MGT])(?:i?B)?", str(text).strip(), re.IGNORECASE)):
        raise ValueError(f"{text!r} is not a size with its unit, such as 96GiB or 97887MiB")
    return int(float(parts[1]) * 2 ** {"M": 20, "G": 30, "T": 40}[parts[2].upper()])


def megabits(text: Any) -> float:
    """Not GB/s, which would be eight times as much."""
    parts = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([MGmg])(?:[Bb]it(?:/s)?|b(?:ps|/s)?|[Bb][Ee])?", str(text).strip())
    if not parts or not float(parts[1]):
        raise ValueError(f"{text!r} is not a link speed in bits a second, such as 25Gbit or 200G")
    return float(parts[1]) * (1000 if parts[2] in "Gg" else 1)
