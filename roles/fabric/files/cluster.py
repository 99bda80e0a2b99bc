"""What prove.py and rehearse.py share. This file, a way to reach workers and either of those are sent as one script.

Ray and torch are imported late, so that a script with nothing to do ends at once.
"""

import json
import socket
import sys
from datetime import timedelta
from typing import Any

from way import gather

# In Triton's cache, with the worker's pid.
COMPILER_FOLDERS = "rehearsal-{}-"

request = json.loads(sys.argv[1])
members: dict[str, Any] = request["members"]
head: str = request["head"]
report: dict[str, Any] = {"failures": [], "said": []}


class Failed(Exception):
    """The report says why."""


def fail(stage: str, node: str, message: str) -> None:
    report["failures"].append({"stage": stage, "node": node, "message": message})


def name_of(address: str) -> str:
    return next(name for name, member in members.items() if member["address"] == address)


class Peer:
    """A member of a process group. It takes its interface from its unit, as vLLM's workers do."""

    def open_store(self, address: str, size: int) -> int:
        import torch.distributed as dist

        # By itself the store would listen on every address.
        listener = socket.create_server((address, 0))
        port: int = listener.getsockname()[1]
        self.store = dist.TCPStore(
            address, port, size, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
        return port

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
