"""vLLM without Ray: one `vllm serve` for each equal share of the GPUs."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sublet.engines import serve_flags
from sublet.engines.serve_flags import Flags
from sublet.engines.vllm import running
from sublet.launch.launch import Process
from sublet_node import layout

if TYPE_CHECKING:
    from sublet.launch.fleet import Fleet

BACKEND_FLAG = "distributed-executor-backend"
OUR_FLAGS = ("nnodes", "node-rank", "master-addr", "master-port", "headless")


def processes(flags: Flags, fleet: "Fleet") -> Iterator[Process]:
    """vLLM gives every launcher as many ranks, so nodes with 2 and 1 GPUs run three launchers of one.

    Each sees only its own GPUs, because vLLM tells from their number which ranks share memory.
    """
    head, needed = fleet.head_node, serve_flags.gpus_needed(flags)
    used = fleet.gpus_by_rank(needed)
    each = math.gcd(*map(len, used.values())) or 1
    shares = [(name, gpus[at : at + each]) for name, gpus in used.items() for at in range(0, len(gpus) or 1, each)]
    for rank, (name, gpus) in enumerate(shares):
        own = {BACKEND_FLAG: "mp"} if needed > 1 else {}
        together = (len(shares), rank, head.address, head.host["ray_port"] + layout.MASTER_PORT_OFFSET, rank > 0)
        ours = dict(zip(OUR_FLAGS, together, strict=True)) if len(shares) > 1 else {}
        yield Process(name, running.command({**flags, **own, **ours}), gpus=gpus)


def conflicts(flags: Flags, has_ray: bool) -> Iterator[str]:
    if has_ray:
        if flags.get(BACKEND_FLAG) != "ray":
            yield f"{BACKEND_FLAG} must be ray, or remove runtime.ray to run without Ray"
        return
    for name in (BACKEND_FLAG, "data-parallel-backend"):
        if flags.get(name) not in (None, "mp", "uni"):
            yield f"{name} is {flags[name]!r}; remove it" + ", or give runtime.ray" * (flags[name] == "ray")
    yield from (f"remove {name}, which sublet sets for each node" for name in OUR_FLAGS if flags.get(name) is not None)
