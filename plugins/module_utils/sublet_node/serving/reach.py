"""Whether this node can open a connection to each of its peers, from its own fabric address."""

from __future__ import annotations

import json
import socket
from concurrent.futures import ThreadPoolExecutor

from .. import system
from ..findings import Finding

SECONDS = 5


def findings(address: str, interface: str, peers: dict[str, tuple[str, int]]) -> list[Finding]:
    def to(name: str) -> Finding | None:
        peer, port = peers[name]
        try:
            socket.create_connection((peer, port), SECONDS, (address, 0)).close()
        except OSError as error:
            message = f"{address} cannot connect to {name} at {peer}:{port}: {error.strerror or error}"
            return Finding("fabric-unreachable", message, f"Let {name}'s firewall accept all TCP from the fabric.")
        routes = json.loads(system.run(["ip", "-json", "route", "get", peer]).stdout or "[]")
        if routes and (taken := routes[0].get("dev")) != interface:
            message = f"Traffic to {name} at {peer} is routed over {taken}, and not {interface}"
            return Finding("fabric-route", message, "Give the fabric a subnet of its own, or a route.")
        return None

    with ThreadPoolExecutor(32) as pool:
        return [each for each in pool.map(to, (name for name in peers if peers[name][0] != address)) if each]
