"""What is made of the links that the nodes report, and of the fabric's measurements."""

import pytest
from stand_ins import ids

from sublet import trial
from sublet.launch import preflight, proofs
from sublet.launch.fleet import Fleet, Node

LINK = {"link_mbit": 200_000, "iperf3_mbit": 118_000, "object_mbit": 9000, "object_bytes": 1000, "fabric_bytes": 1040}


@pytest.mark.parametrize(
    ("changed", "findings", "warnings"),
    [
        ({}, [], []),
        ({"iperf3_mbit": None}, [], []),
        ({"iperf3_mbit": 940, "object_mbit": 900}, [], ["fabric-slow"]),
        ({"iperf3_mbit": None, "object_mbit": 900, "link_mbit": None}, [], []),
        ({"fabric_bytes": 12}, ["fabric-route"], []),
    ],
)
def test_measured_links(changed, findings, warnings):
    found = proofs.read({"failures": [], "said": [], "measured": {"links": {"b": LINK | changed}}})
    assert (ids(found[0]), ids(found[1])) == (findings, warnings)


def link(interface, subnet, mbit, mtu=9000, node=1):
    address = f"10.{subnet}.0.{node}/24"
    return {"interface": interface, "address": address, "mbit": mbit, "mtu": mtu, "default_route": False}


def warnings_for(*networks, ahead=0):
    host = {"gpus": [0], "fabric_interface": "fab0", "env": {}}
    fleet = Fleet({name: Node(name, host, {"address": name}) for name in "ab"})
    checked = {name: {"networks": each, "clock_ahead": 0} for name, each in zip("ab", networks, strict=True)}
    checked["b"]["clock_ahead"] = ahead
    return preflight.of_fleet(fleet, trial.load(trial.find("lab")), checked, {})[1]


def test_a_link_that_differs_from_its_peers_and_a_clock_that_is_off():
    fast = [link("fab0", 1, 200_000)]
    assert warnings_for(fast, fast, ahead=2) == []
    found = warnings_for(fast, [link("fab0", 1, 25_000, mtu=1500)], ahead=-90)
    assert [(each.node, each.id) for each in found] == [("b", "clock-skew"), ("b", "fabric-mtu"), ("b", "fabric-slow")]
    assert "behind" in found[0].message


def test_a_faster_network_than_the_chosen_one_is_named():
    both = [[link("fab0", 1, 10_000, node=n), link("ib0", 2, 100_000, node=n)] for n in (1, 2)]
    assert ["ib0" in each.fix for each in warnings_for(*both)] == [True, True]
