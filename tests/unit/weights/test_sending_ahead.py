"""A source that has not been hashed is hashed as it is sent, and the copy is trusted only once the two ends agree."""

from pathlib import Path

import pytest
from shards import SHARDS, sharded
from transfers import Nodes, read, write

from sublet.checkpoint import contents
from sublet.checkpoint import work as works
from sublet.trial import Model
from sublet_node.machine import store
from sublet_node.weights import part, shelf, supply, work
from sublet_node.weights.meter import Meter, OverBudget

CONTENTS = sharded(20_000)
SIZE = sum(map(len, CONTENTS.values()))


class Sending(Nodes):
    """Node a has the source, and b and c lack it."""

    def __init__(self, root):
        super().__init__(root, CONTENTS, "abc")
        self.source = write(root / "source", CONTENTS)
        self.memo = {"root": str(self.shelf_root("a")), "path": str(self.source)}

    def look(self, meter, **more):
        wanted = {**self.memo, "include": [], "exclude": [], "reader": "", "deep": False, **more}
        found = work.source(wanted, meter)
        self.manifest = contents.of_files(Model(source=str(self.source)), found["files"])
        self.keys = [] if found.get("unhashed") else ["key"]
        return found

    def send_ahead(self):
        assert self.look(Meter(budget=0), may_defer=True)["unhashed"]
        return self.copy(self.plan(source=self.source), unhashed=self.memo)

    def finish(self):
        """The bytes that the source still had to read, and the files that were sent then."""
        self.look(meter := Meter())
        return meter.done, {node: sent for node, sent in self.stage(source=self.source).items() if sent}


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(part, "BLOCK", 4096)
    monkeypatch.setattr(supply, "WINDOW", 8192)
    monkeypatch.setattr("sublet_node.weights.hashing.BLOCK", 1)
    monkeypatch.setattr(shelf, "unreadable_by", lambda *_: None)
    return Sending(tmp_path)


def test_the_source_is_read_once_and_nothing_is_sent_twice(nodes):
    nodes.send_ahead()
    assert store.records(str(nodes.shelf_root("b"))) == {}
    assert nodes.finish() == (0, {})
    for name in "abc":
        assert read(nodes.folder(name)) == CONTENTS
        assert nodes.record(name) == {**nodes.manifest, "path": str(nodes.folder(name))}
        assert list(store.kept(str(nodes.shelf_root(name).parent))) == [str(nodes.folder(name))]
        assert store.examine(str(nodes.shelf_root(name).parent))[1] == []


def test_a_file_that_was_damaged_on_its_way_is_sent_again(nodes):
    nodes.send_ahead()
    damaged = nodes.folder("b") / SHARDS[0]
    damaged.write_bytes(CONTENTS[SHARDS[0]][:-1] + b"?")
    assert nodes.finish() == (0, {"b": [SHARDS[0]]})
    assert read(nodes.folder("b")) == CONTENTS


def test_a_source_that_changes_meanwhile_is_hashed_and_sent_again(nodes):
    nodes.send_ahead()
    changed = {**CONTENTS, SHARDS[0]: CONTENTS[SHARDS[0]][:-1] + b"?"}
    (nodes.source / SHARDS[0]).unlink()
    write(nodes.source, {SHARDS[0]: changed[SHARDS[0]]})
    assert nodes.finish() == (len(changed[SHARDS[0]]), {name: [SHARDS[0]] for name in "abc"})
    assert read(nodes.folder("c")) == changed


def test_half_a_file_is_resumed_under_the_real_name(nodes):
    nodes.look(Meter(budget=0), may_defer=True)
    [file] = [each for each in nodes.manifest["files"] if each["name"] == SHARDS[0]]
    begun = Path(shelf.part_of(str(nodes.folder("b")), file))
    nodes.folder("b").mkdir(parents=True)
    write(begun.parent, {begun.name: CONTENTS[SHARDS[0]][:8192]})
    nodes.look(Meter())
    assert nodes.check("b")["target"]["arrived"] == {SHARDS[0]: 8192}


def test_a_hash_that_the_publisher_lists_is_still_compared(nodes):
    (nodes.source / "SHA256SUMS").write_text(f"{'0' * 64}  {SHARDS[0]}\n")
    nodes.send_ahead()
    assert [each.name for each in nodes.look(Meter())["damage"]] == [SHARDS[0]]


def test_a_cut_shard_is_named_before_anything_is_sent(nodes):
    (nodes.source / SHARDS[0]).write_bytes(CONTENTS[SHARDS[0]][:-1])
    found = nodes.look(Meter(budget=0), may_defer=True)
    assert ([each.name for each in found["damage"]], found.get("unhashed")) == ([SHARDS[0]], None)


def test_hashing_is_put_off_only_when_asked(nodes):
    with pytest.raises(OverBudget):
        nodes.look(Meter(budget=SIZE - 1))


@pytest.mark.parametrize(
    ("gpus", "held", "sent"),
    [([0], [], True), ([0], ["other-0123456789ab"], True), ([0], ["source-0123456789ab"], False), ([], [], False)],
)
def test_nothing_is_sent_ahead_unless_a_peer_lacks_these_weights(nodes, gpus, held, sent):
    nodes.look(Meter(budget=0), may_defer=True)
    host = {"store": "/store", "archive": None, "waive": [], "user": "u", "reserve": 0}
    hosts, where = {"a": {**host, "gpus": [0]}, "b": {**host, "gpus": gpus}}, {"a": "/source"}
    early = works.ahead(
        works.staging(nodes.manifest, "key", hosts, where, where, []), hosts, [{"folder": e} for e in held]
    )
    assert sorted(early["places"]) == ["a", "b"] * sent
    assert not sent or (early["keys"], early["places"]["a"]["in_place"]) == ([], None)
