"""What a plan is made from: a checkpoint's headers, and measured or declared hardware."""

import json

import headers
import pytest
from unit.checkpoint.test_hub import server  # noqa: F401

from sublet.checkpoint import contents, hub
from sublet.launch.fleet import Fleet, Node
from sublet.plan import declared, machines, model
from sublet.plan import headers as reading
from sublet.plan.settings import GIB, Settings
from sublet.trial import Model
from sublet_node.findings import Refusal
from sublet_node.weights import tensors

FIRST = "model.safetensors-00001-of-00002.safetensors"


def small():
    return headers.files(*headers.dense(layers=2, hidden=64, width=512, vocabulary=4096), shards=2)


def node(name, gpus=(), facts=None, **host):
    return Node(name, {"is_head": name == "a", "gpus": list(gpus), "env": {}, "hardware": {}, **host}, facts or {})


def fleet(*nodes):
    return Fleet({each.name: each for each in nodes})


def test_the_hub_is_asked_for_headers_alone_and_only_once(server, monkeypatch):  # noqa: F811
    monkeypatch.setattr(hub, "RANGE_BYTES", 4096)
    server.files = {name: content + bytes(name.endswith("tensors") << 20) for name, content in small().items()}
    assert reading.read(Model(source="org/tiny")) == headers.summary(small())
    assert server.sent < 1 << 14
    server.files = {}
    assert reading.read(Model(source="org/tiny")) == headers.summary(small())


def test_a_second_copy_of_the_weights_is_not_counted(tmp_path):
    other = headers.files({}, headers.bf16("layers.0.attention.wq", 64, 64))
    twice = {**small(), "consolidated.safetensors": other["model.safetensors-00001-of-00001.safetensors"]}
    assert tensors.of_folder(str(headers.write(tmp_path / "é m", twice))) == headers.summary(small())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"config.json": None}, "has no config.json"),
        ({"config.json": b"[]"}, "config.json is damaged"),
        ({"config.json": b"{}"}, "gives no num_hidden_layers"),
        ({"config.json": json.dumps({"n_layer": 10**12, "n_embd": 8}).encode()}, "tensors name 2"),
        ({FIRST: None}, f"has no {FIRST}"),
        ({FIRST: None, "model.safetensors.index.json": None}, "is missing from a series"),
        ({FIRST: b"version https://git-lfs"}, "is not a safetensors file"),
        ({FIRST: headers.packed({"a": {"dtype": "U8"}}, b"")}, "is damaged"),
        ({FIRST: None, FIRST.replace("1", "2"): None}, r"has no \*.safetensors"),
    ],
)
def test_a_checkpoint_that_cannot_be_planned_from_says_why(changes, cause):
    made = {name: content for name, content in {**small(), **changes}.items() if content is not None}
    with pytest.raises(Refusal, match=cause):
        model.load(headers.summary(made), Settings())


def test_headers_are_read_where_the_weights_are(tmp_path):
    def where(record=None, **given):
        source = Model(**given)
        staged = {"checkpoints": {contents.key(source): record}} if record else {}
        return reading.folder_on_node(source, fleet(node("c"), node("a", [0]), node("b", [0], staged)))

    assert where(source="org/tiny") is None
    assert where(source="org/tiny", record={"path": "/store/tiny"}) == ("b", "/store/tiny")
    assert where(source="org/tiny", record={"path": "/store/tiny", "partial": True}) is None
    assert where(source=str(tmp_path), record={"path": "/store/tiny"}) is None
    assert where(source="c:/models/tiny") == ("c", "/models/tiny")
    assert where(source="/nfs/tiny", shared=True) == ("a", "/nfs/tiny")
    with pytest.raises(Refusal, match="the inventory does not have"):
        where(source="d:/models/tiny")


def test_what_is_measured_wins_and_what_is_declared_fills_the_gaps():
    given = {"gpu_memory": ["24 GB", "48G"], "ram": "1TiB", "pcie_generation": 3, "link": "25 Gbit/s"}
    nodes = fleet(node("a", [2, 0], hardware=given, env={"RAY_memory_usage_threshold": 0.8}), node("c"))
    [unseen] = machines.of_fleet(nodes, {})
    assert [(gpu.index, gpu.memory // GIB) for gpu in unseen.gpus] == [(0, 48), (2, 24)]
    assert (unseen.ram, unseen.link_mbit, unseen.ram_share, unseen.measured) == (1024 * GIB, 25_000, 0.8, False)

    listed = [{"index": 0, "total_mib": 1024, "pcie_generation": 5, "pcie_lanes": 8}, {"index": 2, "total_mib": None}]
    [seen] = machines.of_fleet(nodes, {"a": {"gpus": listed, "ram": 64 * GIB, "link_mbit": None}})
    assert [(gpu.memory // GIB, round(gpu.pcie / 1e9)) for gpu in seen.gpus] == [(1, 32), (24, 16)]
    assert (seen.ram, seen.link_mbit, seen.measured) == (64 * GIB, 25_000, True)


def test_what_the_driver_keeps_is_not_planned_with():
    listed = [{"index": 0, "total_mib": 97887, "reserved_mib": 638}]
    [seen] = machines.of_fleet(fleet(node("a", [0])), {"a": {"gpus": listed, "ram": GIB}})
    assert seen.gpus[0].memory / GIB == pytest.approx(94.97, abs=0.01)


def test_every_node_whose_hardware_is_unknown_or_misdeclared_is_named():
    nodes = fleet(node("a", [0]), node("b", [0], hardware={"ram": 512}), node("c", [0], hardware={"gpu_memory": []}))
    with pytest.raises(Refusal) as refused:
        machines.of_fleet(nodes, {"a": {"gpus": [], "gpu_problem": "nvidia-smi: version mismatch"}})
    first, second, third = refused.value.findings
    assert (first.node, first.id, "version mismatch" in first.message) == ("a", "gpu-missing", True)
    assert (second.node, "with its unit" in second.message) == ("b", True)
    assert (third.node, third.id) == ("c", "bad-inventory")


def test_link_speeds_are_in_bits():
    assert {declared.megabits(each) for each in ("25G", "25Gbit", "25 Gb/s", "25gbps", "25GbE", "25000M")} == {25_000}
    for unclear in ("25", "25GB/s", "0G", "fast"):
        with pytest.raises(ValueError, match="bits a second"):
            declared.megabits(unclear)
