"""Choosing the fabric."""

import ipaddress
from collections.abc import Mapping, Sequence
from typing import Any

Link = dict[str, Any]


def subnet(link: Link) -> str:
    return str(ipaddress.ip_interface(link["address"]).network)


def fastest_shared(nodes: Mapping[str, Sequence[Link]]) -> dict[str, Link] | None:
    """Each node's link to the subnet whose slowest member is fastest, if they have one in common."""
    subnets: dict[str, dict[str, Link]] = {}
    for name, links in nodes.items():
        for link in sorted(links, key=lambda link: _merit([link])):
            subnets.setdefault(subnet(link), {})[name] = link
    # The same address on two nodes is a bridge inside each, and no network between them.
    shared = [links for links in subnets.values() if len({link["address"] for link in links.values()}) == len(nodes)]
    return max(shared, key=lambda links: _merit(list(links.values())), default=None)


def routed(links: Sequence[Link]) -> Link | None:
    """With no subnet in common, the link most likely to reach the others."""
    return max(links, key=lambda link: (link["default_route"], _merit([link])), default=None)


def _merit(links: Sequence[Link]) -> tuple[int, int, bool]:
    """Between equally fast networks, jumbo frames and no way out are the marks of a fabric."""
    return (
        min(link["mbit"] or 0 for link in links),
        min(link["mtu"] for link in links),
        not any(link["default_route"] for link in links),
    )
