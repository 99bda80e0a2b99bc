"""From host names to host variables. What the nodes report is made up here; tests/lab has the real thing."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from sublet.site import network, proposal, starter, writing
from sublet_node.findings import Refusal
from sublet_node.residents import residents


def link(interface, address, mbit=1000, mtu=1500, default_route=False):
    return {"interface": interface, "address": address, "mbit": mbit, "mtu": mtu, "default_route": default_route}


def node(*networks, **more):
    nothing = {"gpus": [], "gpu_problem": None, "ram": 1 << 36, "environments": [], "disks": [], "occupants": []}
    return {**nothing, "networks": list(networks), **more}


def test_an_inventory_is_made_from_ssh_destinations(tmp_path):
    (config := tmp_path / "my ssh").touch()
    starter.write(tmp_path / "né", starter.parse_hosts("ops@gpu1:2222, 10.0.0.2 no,head"), config)
    assert yaml.safe_load((tmp_path / "né/hosts.yml").read_text()) == {
        "head": {"hosts": {"gpu1": {"ansible_user": "ops", "ansible_port": 2222}}},
        "workers": {"hosts": {"10.0.0.2": {}, "no": {}, "head-node": {"ansible_host": "head"}}},
    }
    shared = yaml.safe_load((tmp_path / "né/group_vars/all.yml").read_text())
    assert shared == {"ansible_ssh_common_args": f"-F '{config}'"}


@pytest.mark.parametrize("hosts", ["", " , ", "a,a", "a:0", "a:http", "-oProxyCommand=x", "a/b", "{{x}}", "::1"])
def test_what_is_not_a_list_of_destinations_is_refused(hosts):
    with pytest.raises(Refusal, match="bad-argument"):
        starter.parse_hosts(hosts)


def test_nothing_of_the_operators_is_overwritten(tmp_path):
    (mine := tmp_path / "hosts.yml").write_text("mine")
    for write in (
        lambda: starter.write(tmp_path, {"a": {}}, None),
        lambda: starter.write(mine, {"a": {}}, None),
        lambda: writing.create(mine, ["theirs"]),
    ):
        with pytest.raises(Refusal, match="exists"):
            write()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("hosts.yml", "mine")]


def test_the_fabric_is_the_subnet_whose_slowest_member_is_fastest():
    def links(host, fabric):
        return [
            link("eno1", f"192.0.2.{host}/24", 10_000, default_route=True),
            link(f"fast{host}", f"10.1.0.{host}/24", fabric),
            link("bridge", "172.20.0.1/16", 800_000),
            link("own", f"10.9.{host}.1/24", 400_000),
        ]

    def chosen(*speeds):
        found = network.fastest_shared({str(host): links(host, speed) for host, speed in enumerate(speeds, 1)})
        return [each["interface"] for each in found.values()]

    assert chosen(200_000, 100_000) == chosen(10_000, 10_000) == ["fast1", "fast2"]
    assert chosen(200_000, 1_000) == chosen(200_000, None) == ["eno1", "eno1"]


def test_with_no_subnet_in_common_the_routed_link_is_a_stated_guess():
    a = node(link("fast", "10.1.0.1/24", 100_000), link("eno1", "192.0.2.1/24", default_route=True))
    proposed = proposal.for_fleet({"a": a, "b": node(link("eth0", "198.51.100.1/24"))})["a"]
    assert proposed.variables["sublet_fabric_interface"] == "eno1"
    assert "share no subnet" in proposed.doubts[0]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(said=st.text(), name=st.sampled_from(["no", "1.10", "app@x", "a: b", "é"]))
def test_the_file_holds_exactly_the_proposed_variables_whatever_a_node_reports(said, name):
    process = {"name": f"{said}\nsublet_user: root", "pid": 7, "gpu": 0, "mib": None}
    twin = {"name": name, "container": name, "check": {"http": "http://[::1]:80/"}}
    found = node(
        link("on", "10.0.0.1/24"),
        gpus=[{"index": 0, "name": said, "total_mib": None, "unified": False}],
        environments=[{"path": f"/opt/{said}", "versions": {"python": said}}],
        disks=[{"path": f"/{said}", "free": 1}],
        occupants=[
            {"processes": [process], "resident": twin},
            {"processes": [process], "resident": {**twin, "user": "ada"}},
            {"processes": [process], "why_not": said},
        ],
    )
    [proposed] = proposal.for_fleet({"a": found}).values()
    assert json.dumps(yaml.safe_load("\n".join(proposed.lines))) == json.dumps(proposed.variables)
    residents.validate(proposed.variables["sublet_residents"])
