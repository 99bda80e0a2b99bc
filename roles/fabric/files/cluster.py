"""What prove.py and rehearse.py share. It is sent ahead of either, as one script.

Ray is imported late, so that a script with nothing to do ends at once.
"""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

PLACEMENT_SECONDS = 10

request = json.loads(sys.argv[1])
members: dict[str, Any] = request["members"]
report: dict[str, Any] = {"failures": [], "said": []}


class Failed(Exception):
    """The report says why."""


def fail(stage: str, node: str, message: str) -> None:
    report["failures"].append({"stage": stage, "node": node, "message": message})


def name_of(address: str) -> str:
    return next(name for name, member in members.items() if member["address"] == address)


def gather(stage: str, what: str, asked: list[tuple[str, Any]]) -> list[Any]:
    """The answers of these nodes, in order. The first failure ends the wait: its peers would only time out."""
    import ray

    waiting, deadline = {answer: node for node, answer in asked}, time.monotonic() + request["deadline"]
    while waiting:
        ready, _ = ray.wait(list(waiting), timeout=max(0, deadline - time.monotonic()))
        if not ready:
            for node in dict.fromkeys(waiting.values()):
                fail(stage, node, f"{what} did not finish within {request['deadline']} s")
            raise Failed
        node = waiting.pop(ready[0])
        try:
            ray.get(ready[0])
        except ray.exceptions.RayError as error:
            said = " ".join(str(getattr(error, "cause", error)).split())[:500]
            fail("memory" if isinstance(error, ray.exceptions.OutOfMemoryError) else stage, node, f"{what}: {said}")
            raise Failed from error
    return list(ray.get([answer for _, answer in asked]))


@contextmanager
def placement(head: str) -> Iterator[Any]:
    """As vLLM asks for it: packed, with the first GPU on the head."""
    import ray

    bundles: list[dict[str, float]] = [{"GPU": 1} for _ in range(request["gpus"])]
    bundles[0][f"node:{head}"] = 0.001
    group = ray.util.placement_group(bundles, strategy="PACK")
    try:
        if not group.wait(PLACEMENT_SECONDS):
            free = ray.available_resources().get("GPU", 0)
            message = f"{len(bundles)} GPUs, the first on {head}, were not placed in {PLACEMENT_SECONDS} s"
            fail("placement", "", f"{message}; Ray has {free:g} free")
            raise Failed
        yield group
    finally:
        ray.util.remove_placement_group(group)


class Peer:
    """A member of a process group. It takes its interface from the Ray unit, as vLLM's workers do."""

    def open_store(self, address: str, size: int) -> int:
        import torch.distributed as dist

        self.store = dist.TCPStore(address, 0, size, is_master=True, wait_for_workers=False)
        return int(self.store.port)

    def join(self, backend: str, address: str, port: int, rank: int, size: int) -> None:
        import torch.distributed as dist

        patience = timedelta(seconds=2 * request["deadline"])
        store = dist.TCPStore(address, port, size, timeout=patience) if rank else self.store
        dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=patience)


def form_group(stage: str, backend: str, peers: list[tuple[str, Any]]) -> None:
    (first, leader), size = peers[0], len(peers)
    address, what = members[first]["address"], f"Forming a {backend} group"
    [port] = gather(stage, what, [(first, leader.open_store.remote(address, size))])
    gather(
        stage, what, [(node, peer.join.remote(backend, address, port, n, size)) for n, (node, peer) in enumerate(peers)]
    )
