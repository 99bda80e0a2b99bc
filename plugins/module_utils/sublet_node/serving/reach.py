"""Whether this node can open a connection to each of its peers, from its own fabric address."""

from __future__ import annotations

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from .. import files, system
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


def state_of(interface: str) -> str:
    """A fingerprint of what this node does with the fabric's packets. It changes when a cable has been pulled."""
    found = []
    link = (Path("/sys/class/net", interface, name) for name in ("ifindex", "carrier_changes", "mtu", "speed"))
    tuning = (file for name in ("all", interface) for file in sorted(Path("/proc/sys/net/ipv4/conf", name).glob("*")))
    for file in (*link, *tuning):
        with suppress(OSError):
            found.append(file.read_text())
    rules = ["nft --stateless list ruleset", "iptables-save", "ip -4 rule", "ip -4 route show table all"]
    for command in (*map(str.split, rules), ["tc", "qdisc", "show", "dev", interface]):
        # Without the comments, which have the time, and the counters.
        found.append(re.sub(r"(?m)^#.*|\[\d+:\d+\]", "", system.run(command).stdout))
    return files.fingerprint(found)
