import launched
import pytest
from cli import ROOT
from stand_ins import refused

from sublet import trial
from sublet.launch import environment
from sublet.launch.fleet import Fleet, Node

LOAN = {"id": "1", "trial": "demo", "operator": "ada@desk", "deadline": None}


def node(name, gpus=(), ray_port=26379, **facts):
    host = {"is_head": name == "a", "gpus": list(gpus), "ray_port": ray_port}
    usual = {"machine": "x86_64", "address": f"address of {name}", "loan": None, "endpoint": None, "server": "inactive"}
    return Node(name, host, usual | facts)


def fleet(*nodes, absent=()):
    return Fleet({each.name: each for each in nodes}, list(absent))


def where(findings):
    return [(finding.id, finding.node) for finding in findings]


@pytest.mark.parametrize(
    ("nodes", "found"),
    [
        ([node("a", [0, 1]), node("b", [0]), node("c")], []),
        ([node("a"), node("b", [0, 1, 2])], [("bad-inventory", "a")]),
        ([node("a", [0, 1])], [("bad-trial", "")]),
        ([node("a", [0])], [("bad-trial", "")] * 2),
        ([node("a", [0, 1]), node("b", [0], ray_port=30000)], [("bad-inventory", "")]),
    ],
    ids=["reference", "head-without-gpu", "too-few-gpus", "too-few-for-smoke-too", "ray-ports-differ"],
)
def test_shape(nodes, found):
    assert where(fleet(*nodes).shape_findings(trial.load(ROOT / "trials/qwen3.5-397b.yml"))) == found


def test_absent_node_is_not_blamed_on_the_trial():
    assert where(fleet(node("a", [0]), absent=["b"]).shape_findings(trial.load(ROOT / "trials/lab.yml"))) == []


@pytest.mark.parametrize(
    ("nodes", "found"),
    [
        ([node("a"), node("b")], []),
        ([node("a"), node("b", machine="aarch64")], [("unsupported-node", "")]),
        ([node("a", machine="riscv64")], [("unsupported-node", "")]),
        ([node("a", address="x"), node("b", address="x")], [("fabric-interface", "a"), ("fabric-interface", "b")]),
        ([node("a", address=None), node("b", address=None)], []),
    ],
    ids=["alike", "mixed", "unknown", "same-address", "no-address"],
)
def test_machines(nodes, found):
    assert where(fleet(*nodes).machine_findings()) == found


@pytest.mark.parametrize(
    ("nodes", "held"),
    [
        ([node("a", loan=LOAN), node("b")], []),
        ([node("a"), node("b", loan=LOAN | {"trial": "other"})], []),
        ([node("a"), node("b", loan=LOAN | {"trial": "other", "operator": "grace@lab"})], ["b"]),
        ([node("a", loan=LOAN), node("b", loan=LOAN | {"id": "2"})], ["b"]),
        ([node("a", loan=LOAN, server="active", endpoint={"settings": "earlier"})], []),
    ],
    ids=["ours", "our-other-trial", "anothers-trial", "two-loans", "serving-otherwise"],
)
def test_loans(nodes, held):
    assert where(fleet(*nodes).loan_findings("demo", "ada@desk", "abc")) == [("loan-held", name) for name in held]


@pytest.mark.parametrize(("settings", "refused"), [("abc", []), ("other", [("loan-held", "a")])])
def test_another_operator_may_not_replace_a_running_server(settings, refused):
    serving = node("a", loan=LOAN, server="active", endpoint={"settings": "abc"})
    assert where(fleet(serving).loan_findings("demo", "grace@lab", settings)) == refused


def test_holder_is_named_with_the_end_of_the_loan():
    [finding] = fleet(node("a", loan=LOAN)).loan_findings("other", "grace@lab", "abc")
    assert "ada@desk holds this node for trial demo until teardown" in finding.message


@pytest.mark.parametrize(("server", "settings"), [("active", "abc"), ("failed", None)])
def test_only_a_running_server_has_settings(server, settings):
    assert fleet(node("a", server=server, endpoint={"settings": "abc"})).server_settings == settings


def test_infiniband_and_a_nodes_own_fabric_variables():
    host = {"fabric_interface": "eth1", "infiniband": True, "env": {"NCCL_SOCKET_IFNAME": "ib", "OTHER": 1}}
    assert environment.fabric(host) == {
        "NCCL_SOCKET_IFNAME": "ib",
        "GLOO_SOCKET_IFNAME": "eth1",
        "NCCL_IB_DISABLE": "0",
    }


def test_nodes_of_two_kinds_stop_every_step_unless_that_is_waived():
    path = ROOT / "trials/qwen3.5-397b.yml"
    mixed = launched.prepared(path)
    mixed.nodes["node-c"].facts["machine"] = "aarch64"
    with refused("unsupported-node", "node-c is aarch64"):
        launched.given(path, mixed, "node-a")
    mixed.nodes["node-a"].host["waive"] = ["unsupported-node"]
    assert launched.given(path, mixed, "node-a")["name"] == path.stem
