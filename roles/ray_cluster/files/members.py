"""Waits until the cluster is exactly the expected nodes, and prints how it still differs."""

import json
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator

import ray

request = json.loads(sys.argv[1])


def differences() -> Iterator[tuple[str, str]]:
    # `ray status` goes on listing a dead node as active, so this asks for the nodes themselves.
    nodes = ray.nodes()
    names = {member["address"]: name for name, member in request["members"].items()}
    for node in nodes:
        address = node["NodeManagerAddress"]
        if not node["Alive"] or address not in names:
            yield (
                names.get(address, address),
                "has joined, and is not in the inventory" if node["Alive"] else "has died",
            )
    for name, member in request["members"].items():
        live = [node for node in nodes if node["Alive"] and node["NodeManagerAddress"] == member["address"]]
        gpus = [node["Resources"].get("GPU", 0) for node in live]
        if gpus != [member["gpus"]]:
            yield name, f"offers {gpus} GPUs and not {member['gpus']}" if live else "has not joined"


def stop_at_a_death() -> None:
    """Ray would go on trying to reach a dead head, and never hears of a node that died before it joined."""
    while True:
        for name, member in request["members"].items():
            try:
                socket.create_connection((member["address"], int(request["port"])), timeout=2).close()
            except ConnectionRefusedError:
                print(json.dumps({"differences": {name: "refuses connections to its Ray"}}), flush=True)
                os._exit(0)
            except OSError:
                pass
        time.sleep(1)


if "port" in request:
    threading.Thread(target=stop_at_a_death, daemon=True).start()
ray.init(logging_level="ERROR", log_to_driver=False)
deadline = time.monotonic() + float(request["within"])
while (found := dict(differences())) and time.monotonic() < deadline:
    time.sleep(0.5)
print(json.dumps({"differences": found}))
