"""A node's host variables, proposed from what was found on it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sublet.site import network
from sublet.site.writing import comment, inline
from sublet_node.system import amount

Found = dict[str, Any]


@dataclass(frozen=True)
class Proposal:
    variables: dict[str, Any]
    lines: list[str]  # the same variables, as a commented file
    doubts: list[str]  # what the operator must settle


def for_fleet(nodes: Mapping[str, Found]) -> dict[str, Proposal]:
    shared = network.fastest_shared({name: found["networks"] for name, found in nodes.items()})
    return {name: _for_node(found, shared[name] if shared else None) for name, found in nodes.items()}


def _for_node(found: Found, shared: network.Link | None) -> Proposal:
    link = shared or network.routed(found["networks"])
    occupants = _uniquely_named([each for each in found["occupants"] if "resident" in each])
    doubts = [f"{_processes(each)} {each['why_not']}." for each in found["occupants"] if "resident" not in each] + [
        "The nodes share no subnet, so the fabric interface is a guess."
    ] * (not shared)
    variables = {
        "sublet_gpus": [gpu["index"] for gpu in found["gpus"]],
        "sublet_fabric_interface": link and link["interface"],
        "sublet_residents": [each["resident"] for each in occupants],
    }
    sections = [
        comment("Proposed by invoke site.discover. Go through it with the machine's owner."),
        [line for doubt in doubts for line in comment(f"TO SETTLE: {doubt}")],
        [*_gpus(found), f"sublet_gpus: {inline(variables['sublet_gpus'])}"],
        [*_networks(found, shared), f"sublet_fabric_interface: {inline(variables['sublet_fabric_interface'])}"],
        list(_residents(occupants)),
        list(_environments(found)),
        list(_store(found)),
    ]
    return Proposal(variables, [line for section in sections if section for line in ("", *section)][1:], doubts)


def _uniquely_named(occupants: list[Found]) -> list[Found]:
    """Two users may each have a unit of one name."""
    named: dict[str, Found] = {}
    for number, each in enumerate(occupants, 1):
        name = each["resident"]["name"]
        name = f"{name}-{number}" if name in named else name
        named[name] = {**each, "resident": {**each["resident"], "name": name}}
    return list(named.values())


def _processes(occupant: Found) -> str:
    def one(process: Found) -> str:
        held = "" if process["mib"] is None else f", {amount(process['mib'] << 20)}"
        return f"{process['name']} (pid {process['pid']}, GPU {process['gpu']}{held})"

    return ", ".join(map(one, occupant["processes"]))


def _gpus(found: Found) -> Iterator[str]:
    for gpu in found["gpus"]:
        memory = amount(gpu["total_mib"] << 20) if gpu["total_mib"] else "memory not reported"
        yield from comment(f"GPU {gpu['index']}: {gpu['name']}, {memory}{', shared with the CPU' * gpu['unified']}")
    if found["gpus"]:
        yield from comment(f"RAM: {amount(found['ram'])}. Take out any GPU that is not on offer.")
    else:
        yield from comment(f"No GPU was found ({found['gpu_problem'] or 'the driver lists none'}).")


def _networks(found: Found, shared: network.Link | None) -> Iterator[str]:
    for link in found["networks"]:
        speed = f"{link['mbit'] / 1000:g} Gbit/s" if link["mbit"] else "speed unknown"
        chosen = "; the fastest that every node is on" * (link == shared)
        yield from comment(f"{link['interface']}: {link['address']}, {speed}, MTU {link['mtu']}{chosen}")


def _residents(occupants: list[Found]) -> Iterator[str]:
    yield from comment(
        "Paused during a trial. Add services that use these without holding a GPU: docs/reference/residents.md."
    )
    yield "sublet_residents:" if occupants else "sublet_residents: []"
    for each in occupants:
        yield from comment(_processes(each), "  ")
        for number, (key, value) in enumerate(each["resident"].items()):
            yield f"  {' ' if number else '-'} {key}: {inline(value)}"
        if "check" not in each["resident"]:
            yield from comment("No port was found to check, so it counts as back once it runs.", "    ")


def _environments(found: Found) -> Iterator[str]:
    if found["environments"]:
        yield from comment("A trial with the same releases can adopt one of these, and patch it for the loan.")
    for each in found["environments"]:
        yield from comment(", ".join(f"{name} {release}" for name, release in each["versions"].items()))
        yield f"# sublet_environment: {inline(each['path'])}"


def _store(found: Found) -> Iterator[str]:
    if disks := found["disks"]:
        yield from comment("Free: " + ", ".join(f"{amount(each['free'])} on {each['path']}" for each in disks))
        if disks[0]["path"] != "/":
            yield f"# sublet_store: {inline(disks[0]['path'] + '/sublet')}"
