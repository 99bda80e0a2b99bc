"""Whatever write fails, and wherever the node code is killed, the node comes back as it was."""

import itertools
import os
import stat
from pathlib import Path

import pytest
from faults import DEPTH, FAULTS, Disk, examples
from hypothesis import example, given
from hypothesis import strategies as st
from stand_ins import command_entry, path_entry, pause, reboot, record, refused, take, timer_files

from sublet_node import files, layout
from sublet_node.lease import tick
from sublet_node.ledger import ledger, ledger_file, undo
from sublet_node.residents import quiet

RESIDENTS = [{"name": "stt"}, {"name": "ui", "needs": ["stt"]}, {"name": "idle"}]
AS_FOUND = {"stt.service": "active", "ui.service": "active", "idle.service": "inactive"}


class Node:
    """Each public method is one run of the node code."""

    def __init__(self, tree, systemd, monkeypatch):
        self.tree, self.systemd, self.monkeypatch, self.disk = tree, systemd, monkeypatch, Disk()
        for name, mode in (("a", 0o640), ("b", 0o755)):
            files.replace(str(tree / name), name.encode(), mode, mtime_ns=10**18)
        for name, state in AS_FOUND.items():
            systemd.add(name, state)
        self.found, self.undurable = self._files(), []

    def _files(self):
        named = {path: path.stat() for path in self.tree.glob("[!.]*")}
        return {path: (path.read_bytes(), stat.S_IMODE(each.st_mode), each.st_mtime_ns) for path, each in named.items()}

    def _expect_durable(self, entries):
        durable = ledger_file.decode(self.disk.durable_ledger).entries.values()
        self.undurable += {each["name"] for each in entries} - {e["name"] for e in durable if e["status"] == "open"}

    def _is_open(self):
        book = ledger.read()
        return book is not None and not book.loan.get("ending")

    def take(self):
        take()

    def change(self, step, name, content):
        if self._is_open():
            entry = path_entry(self.tree / name)
            record(entry, step=step)
            with ledger.covering([entry]):
                self._expect_durable([entry])
                files.remove(entry["name"]) if content is None else files.replace(entry["name"], content, 0o600)

    def pause(self):
        if self._is_open():
            plan = quiet.plan(RESIDENTS)
            record(*plan.entries, step="quiet")
            with ledger.covering(plan.entries):
                self._expect_durable(plan.entries)
                quiet.carry_out(plan.drop_ins, plan.stops)

    def revert(self, step):
        undo.undo(steps=[step])

    def restore(self, ending):
        undo.undo(["stop", "files", "residents"], ending=ending)

    def give_back(self):
        undo.undo()

    def tick(self):
        tick.tick()

    def reboot(self):
        reboot(self.monkeypatch)

    def run(self, action, *arguments, fault=None, at=0):
        """Whether the fault struck."""
        with self.disk.failing(fault, at):
            getattr(self, action)(*arguments)
        return self.disk.struck

    def assert_as_found(self):
        assert self._files() == self.found
        assert {name: self.systemd.state(name) for name in AS_FOUND} == AS_FOUND
        assert list(Path(layout.VOLATILE_UNITS).rglob("*.conf")) == []
        assert (ledger.read(), ledger.read("closing"), timer_files()) == (None, None, [])


@pytest.fixture
def new_node(afresh, systemd, monkeypatch):
    return lambda: Node(afresh(), systemd, monkeypatch)


STEPS = st.sampled_from(["ray", "patch"])
CHANGES = st.tuples(st.just("change"), STEPS, st.sampled_from("abc"), st.none() | st.binary(max_size=4))
ACTIONS = st.one_of(
    CHANGES,
    st.just(("pause",)),
    st.tuples(st.just("revert"), STEPS | st.just("quiet")),
    st.tuples(st.just("restore"), st.booleans()),
    st.sampled_from([("give_back",), ("tick",), ("reboot",)]),
)


def histories(actions, **sizes):
    return st.lists(st.tuples(actions, st.sampled_from([None, *FAULTS]), st.integers(0, 30)), **sizes)


HISTORIES = st.tuples(histories(CHANGES | st.just(("pause",)), min_size=1, max_size=4), histories(ACTIONS, max_size=6))


def live_through(node, history):
    node.run("take")
    for action, fault, at in itertools.chain(*history):
        node.run(*action, fault=fault, at=at)
    return node


@examples(15)
@given(history=HISTORIES)
def test_any_history_with_faults_ends_as_it_began(new_node, history):
    node = live_through(new_node(), history)
    assert undo.undo().findings == []
    node.assert_as_found()


@examples(5)
@given(history=HISTORIES)
@example(history=[[(("change", "ray", "c", b""), "killed after", 5), (("change", "ray", "c", b""), None, 0)]])
def test_no_change_is_made_without_a_durable_record(new_node, history):
    assert live_through(new_node(), history).undurable == []


def after_each_call(new_node, before, action, fault, every=3):
    """A new node for each system call of the action, which has met the fault there."""
    for at in itertools.count(0, max(1, every // DEPTH)):
        node = new_node()
        for earlier in before:
            node.run(*earlier)
        if not node.run(*action, fault=fault, at=at):
            assert at > 0
            return
        yield node


EDIT = ("change", "patch", "a", b"ours")


@pytest.mark.parametrize("fault", ["EIO", "killed before"])
def test_node_is_free_or_can_be_freed_wherever_taking_it_fails(new_node, fault):
    for node in after_each_call(new_node, [], ("take",), fault):
        assert undo.undo().findings == []
        node.assert_as_found()
        assert take("20260102-other")


@pytest.mark.parametrize("fault", ["ENOSPC", "killed before"])
def test_timer_restores_a_file_wherever_its_edit_fails(new_node, fault):
    for node in after_each_call(new_node, [("take",)], EDIT, fault):
        node.reboot()
        assert tick.tick().findings == []
        node.assert_as_found()


def test_timer_finishes_a_give_back_wherever_it_is_killed(new_node):
    for node in after_each_call(new_node, [("take",), EDIT], ("give_back",), "killed before", every=4):
        node.reboot()
        tick.tick()
        node.assert_as_found()


def test_killed_edit_leaves_no_temporary_file_after_the_undo(new_node):
    for node in after_each_call(new_node, [("take",)], EDIT, "killed before"):
        undo.undo()
        assert sorted(os.listdir(node.tree)) == ["a", "b"]


def test_full_disk_does_not_keep_the_node(new_node):
    node = new_node()
    node.take()
    node.pause()
    node.change("ray", "c", b"ours")
    reserve = Path(layout.LEDGER, "open/reserve")
    assert reserve.stat().st_size == ledger.RESERVE_BYTES
    assert node.run("give_back", fault="disk fills")
    node.assert_as_found()
    assert list(Path(layout.LEDGER).rglob("reserve")) == []


def test_progress_on_a_full_disk_is_kept_in_the_copy(armed, tmp_path):
    record(command_entry("once", f"echo ran >> {tmp_path}/trace", "stop"))
    with Disk().failing("disk fills"):
        undo.undo(["stop"])
        undo.undo(["stop"])
    assert (tmp_path / "trace").read_text() == "ran\n"


def test_full_disk_refuses_a_loan_and_leaves_nothing(systemd):
    with Disk().failing("disk fills"), refused("disk-space", "No space left"):
        take()
    assert os.listdir(layout.LEDGER) == []


def test_loan_that_was_closing_on_a_full_disk_does_not_block_the_next(armed, systemd, monkeypatch):
    systemd.add("stt.service")
    pause({"name": "stt"})
    systemd.broken.add(layout.TIMER_UNIT)  # so that it stays in `closing`
    with Disk().failing("disk fills"):
        undo.undo()
    assert ledger.read("closing")
    systemd.broken.clear()
    reboot(monkeypatch)
    take("20260102-other")
    outcome = undo.undo()
    assert (outcome.findings, outcome.released) == ([], True)
