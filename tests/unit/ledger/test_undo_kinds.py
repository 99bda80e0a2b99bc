"""Units, mounts and commands. Paths have a file of their own."""

import pytest
from stand_ins import command_entry, ids, record

from sublet_node import system
from sublet_node.ledger import undo

MIB = 1 << 20


@pytest.mark.parametrize("state", ["active", "activating", "failed", "inactive"])
def test_our_unit_ends_up_inactive(loan, systemd, state):
    systemd.add("ours.service", state)
    record({"kind": "unit", "phase": "stop", "name": "ours.service", "state": "stopped"})
    assert undo.undo().findings == []
    assert systemd.state("ours.service") == "inactive"


@pytest.mark.parametrize("load_state", ["masked", "not-found"])
def test_resident_that_its_owner_has_retired_is_a_residue(loan, systemd, load_state):
    systemd.add("stt.service", "inactive", LoadState=load_state)
    record({"kind": "unit", "phase": "residents", "name": "stt.service", "state": "running"})
    assert ids(undo.undo().findings) == ["residue"]
    assert systemd.actions == []


@pytest.mark.parametrize(
    ("size", "used", "findings", "mounted"),
    [
        (1024, 1, [], "-o remount,size=67108864 /stand-in/shm\n"),
        (64, 1, [], ""),
        (2048, 1, ["residue"], ""),
        (1024, 65, ["residue"], ""),
    ],
    ids=["as-we-left-it", "never-grown", "resized-by-another", "too-full-to-shrink"],
)
def test_mount_shrinks_back_only_when_that_is_safe(loan, program, tmp_path, monkeypatch, size, used, findings, mounted):
    calls = tmp_path / "calls"
    calls.touch()
    program("mount", f'echo "$@" >> {calls}')
    monkeypatch.setattr(system, "space", lambda _: (64 * MIB, 64 * MIB))
    record({"kind": "mount", "phase": "cleanup", "name": "/stand-in/shm", "size": 1024 * MIB})
    monkeypatch.setattr(system, "space", lambda _: (size * MIB, (size - used) * MIB))
    assert ids(undo.undo().findings) == findings
    assert calls.read_text() == mounted


def test_command_may_succeed_with_another_status(loan):
    record(command_entry("gone already", "exit 6", "cleanup") | {"succeeds_with": [0, 6]})
    record(command_entry("remove the user", "echo in use >&2; exit 8", "cleanup") | {"succeeds_with": [0, 6]})
    assert [finding.message for finding in undo.undo().findings] == ["remove the user: in use"]
