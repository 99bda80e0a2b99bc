"""What an engine says of a trial: which processes run on which nodes, and so what each node needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from sublet.launch.fleet import Fleet


@dataclass(frozen=True)
class Placement:
    """One node's part. A node with none is only held, so that nobody else borrows it meanwhile."""

    gpus: Sequence[int] = ()
    needs_runtime: bool = False
    needs_weights: bool = False
    residents_in_the_way: bool = False

    @classmethod
    def working(cls, gpus: Sequence[int]) -> Self:
        return cls(list(gpus), needs_runtime=True, needs_weights=bool(gpus), residents_in_the_way=True)


@dataclass(frozen=True)
class Process:
    node: str
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)  # over the node's own
    gpus: Sequence[int] | None = None  # the only ones that it sees; by default, all that the node lends
    ports: Sequence[int] = ()  # those that must be free for it, beyond sublet's own range

    # sublet fills these in.
    name: str = ""  # of its script and its log
    title: str = ""  # in messages
    unit: str = ""
    source: str = ""  # the file that gives it the runtime's environment
    beacon: int | None = None  # a port that is open for as long as its unit runs
    watches: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by node: how that node sees it alive
    peers: Sequence[str] | None = None  # all that its unit may exchange packets with; None for anyone


@dataclass(frozen=True)
class Ray:
    """A cluster on every node, in whose units the engine starts its own workers."""

    release: str


@dataclass(frozen=True)
class Launch:
    placements: Mapping[str, Placement]
    processes: Sequence[Process]  # The first is on the head, and answers requests.
    cluster: Ray | None = None
    files: Mapping[str, Path] = field(default_factory=dict)  # by their paths on the GPU nodes, in folders of their own
    trusts_its_ports: bool = False  # Whoever reaches one can run code, so its traffic is kept to the trial's nodes.

    # sublet fills these in.
    peers: Sequence[str] | None = None  # the addresses of those nodes
    fingerprint: str = ""  # of all that makes a running server stale

    @classmethod
    def of(cls, fleet: "Fleet", processes: Sequence[Process], trusts_its_ports: bool = False) -> Self:
        """These processes and nothing else."""
        used: dict[str, dict[int, None]] = {}
        for each in processes:
            gpus = fleet.nodes[each.node].host["gpus"] if each.gpus is None else each.gpus
            used.setdefault(each.node, {}).update(dict.fromkeys(gpus))
        placements = {name: Placement.working([*used[name]]) if name in used else Placement() for name in fleet.nodes}
        return cls(placements, processes, trusts_its_ports=trusts_its_ports)

    @classmethod
    def on_ray(cls, fleet: "Fleet", server: Process, release: str) -> Self:
        return cls({node.name: Placement.working(node.host["gpus"]) for node in fleet}, [server], Ray(release))
