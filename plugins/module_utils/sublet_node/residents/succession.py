"""Whether something has taken a resident's port during the loan, so that starting it would only make it fail."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ..machine import owners, processes

# From here up, ports are picked anew at each start.
_FIRST_PASSING_PORT = 29500
_ANY = ("*", "0.0.0.0", "[::]")
_FORWARDERS = ("docker-proxy", "conmon", "rootlessport", "rootlesskit")


def addresses_of(pids: Iterable[int], listeners: dict[str, set[int]]) -> list[str]:
    """Those on which these processes listen, and no other does."""
    own = set(pids)
    others = [address for address, holders in listeners.items() if not holders or holders - own]
    alone = (address for address in listeners if not any(_clash(address, each) for each in others))
    return sorted(address for address in alone if int(address.rpartition(":")[2]) < _FIRST_PASSING_PORT)


def _clash(one: str, other: str) -> bool:
    (host, _, port), (other_host, _, other_port) = one.rpartition(":"), other.rpartition(":")
    return port == other_port and (host == other_host or host in _ANY or other_host in _ANY)


def taken(addresses: list[str], unit: str = "") -> tuple[str, bool] | None:
    """Who holds one of them, and whether that is a service or a container, which will not simply go away."""
    with suppress(OSError):
        for address, holders in processes.listeners().items() if addresses else ():
            if not any(_clash(address, each) for each in addresses):
                continue
            for process in filter(None, map(processes.read, sorted(holders))):
                owner = owners.of_process(process.pid)
                if owner.is_trials or (owner.kind == "unit" and owner.name == unit):
                    continue
                is_service = owner.kind == "unit" and not owners.hosts_others(owner.name)
                who = owner.name if is_service else f"{process.name} (pid {process.pid})"
                is_lasting = is_service or owner.kind not in ("unit", "none") or process.name in _FORWARDERS
                return f"{who} has taken its port, {address}", is_lasting
    return None
