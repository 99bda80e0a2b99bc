"""Reads each node's settings back, tries the placement, runs a Gloo collective, and times the links from the head.

One driver does it all, because each driver needs new workers.
"""

import importlib
import json
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from cluster import Failed, Peer, fail, form_group, head, members, report, request
from way import ask_variables, connect, gather, parcel, receive, run, try_placement, worker_on

# Many frames long, so that a link that drops large ones shows.
COLLECTIVE_VALUES = 1 << 20
# The most transfers for a link, and the seconds after which no more begin.
TRANSFERS, TRANSFER_SECONDS = 4, 2


class Node(Peer):
    def __init__(self, interface: str, needs_torch: bool) -> None:
        self.interface = Path("/sys/class/net", interface)
        self.loading = threading.Thread(target=importlib.import_module, args=("torch",) if needs_torch else ("json",))
        self.loading.start()

    def describe(self) -> dict[str, Any]:
        """Once torch has loaded, which would slow a transfer."""
        self.loading.join()
        speed = 0
        with suppress(OSError, ValueError):
            speed = int((self.interface / "speed").read_text())
        return {"link_mbit": speed if speed > 0 else None, "has_iperf3": bool(shutil.which("iperf3"))}

    def add_up(self, rank: int) -> list[float]:
        import torch

        values = torch.full((COLLECTIVE_VALUES,), rank + 1.0)
        torch.distributed.all_reduce(values)
        return [float(each) for each in values.unique()]

    def fetch(self, sent: Any) -> tuple[float, int]:
        counter = self.interface / "statistics/rx_bytes"
        before, started = int(counter.read_text()), time.monotonic()
        receive(sent)
        seconds = time.monotonic() - started
        # Some cards update their counters once a second or two.
        while (count := int(counter.read_text()) - before) < request["object_bytes"]:
            if time.monotonic() > started + seconds + 3:
                break
            time.sleep(0.1)
        return seconds, count

    def serve_iperf3(self, address: str) -> None:
        flags = ["--server", "--one-off", "--forceflush", "--bind", address, "--port", str(request["iperf_port"])]
        self.iperf3 = subprocess.Popen(["timeout", "15", "iperf3", *flags], stdout=subprocess.PIPE)
        assert self.iperf3.stdout
        self.iperf3.stdout.readline()


def read_back() -> None:
    asked = [(node, ask_variables(node, list(members[node]["fabric"]))) for node in members]
    for node, seen in zip(members, gather("settings", "Reading a worker's settings", asked)):
        if seen != members[node]["fabric"]:
            fail("settings", node, f"A worker has {seen} and not {members[node]['fabric']}")
    if report["failures"]:
        raise Failed


def iperf3(node: str, actor: Any) -> float | None:
    address, peer = members[head]["address"], members[node]["address"]
    gather("transfer", "Starting iperf3", [(node, actor.serve_iperf3.remote(peer))])
    ends = ["--client", peer, "--bind", address, "--port", str(request["iperf_port"])]
    flags = [*ends, "--time", "2", "--parallel", "4"]
    said = subprocess.run(["timeout", "12", "iperf3", "--json", *flags], capture_output=True, check=False).stdout
    with suppress(LookupError, ValueError):
        return float(json.loads(said)["end"]["sum_received"]["bits_per_second"]) / 1e6
    report["said"].append(f"{node}: iperf3 gave no result")
    return None


def transfers(node: str, actor: Any) -> Iterator[tuple[float, int]]:
    """The seconds of each, and its bytes on the fabric. The first ones into a new object store can be slow."""
    enough = time.monotonic() + TRANSFER_SECONDS
    for _ in range(TRANSFERS):
        # A new object each time, or a node could get it from another.
        sent = parcel(request["object_bytes"])
        yield from gather("transfer", "Fetching an object from the head", [(node, actor.fetch.remote(sent))])
        del sent
        if time.monotonic() > enough:
            return


def time_links(actors: dict[str, Any], described: dict[str, Any]) -> None:
    size = request["object_bytes"]
    for node, actor in list(actors.items())[1:]:
        seconds, count = min(transfers(node, actor))
        ends = described[head], described[node]
        report["measured"]["links"][node] = {
            "link_mbit": min(filter(None, (end["link_mbit"] for end in ends)), default=None),
            "iperf3_mbit": iperf3(node, actor) if all(end["has_iperf3"] for end in ends) else None,
            "object_mbit": size * 8 / seconds / 1e6,
            "object_bytes": size,
            "fabric_bytes": count,
        }


def add_up(actors: dict[str, Any]) -> None:
    peers = list(actors.items())
    form_group("collective", "gloo", peers)
    asked = [(node, actor.add_up.remote(rank)) for rank, (node, actor) in enumerate(peers)]
    for node, sums in zip(actors, gather("collective", "A Gloo all-reduce", asked)):
        if sums != [len(peers) * (len(peers) + 1) / 2]:
            fail("collective", node, f"A Gloo all-reduce gave the wrong sums: {sums[:4]}")
    report["measured"]["collective"] = list(actors)


def main() -> None:
    tests = request["tests"]
    report["measured"] = {"placement": None, "collective": None, "links": {}}
    connect()
    read_back()
    if "placement" in tests:
        with suppress(Failed):
            report["measured"]["placement"] = try_placement()
    if not {"collective", "speed"} & set(tests):
        return
    actors = {
        name: worker_on(name, Node, member["interface"], "collective" in tests)
        for name, member in sorted(members.items(), key=lambda each: each[0] != head)
        if member["gpus"]
    }
    described = gather(
        "transfer", "Starting a worker", [(node, each.describe.remote()) for node, each in actors.items()]
    )
    if "speed" in tests:
        with suppress(Failed):
            time_links(actors, dict(zip(actors, described)))
    if "collective" in tests:
        add_up(actors)


run(main, Node)
