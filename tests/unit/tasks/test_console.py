import io

import pytest
from stand_ins import refused

from sublet import console
from sublet_node.findings import Finding


@pytest.mark.parametrize(
    ("ids", "status"),
    [
        ([], 0),
        (["unreachable"], 1),
        (["bad-trial", "bad-inventory", "bad-argument", "bad-flags"], 2),
        (["bad-trial", "unreachable"], 1),
        (["residue", "residue"], 3),
        (["residue", "resident-unhealthy"], 1),
    ],
)
def test_exit_status(ids, status):
    assert console.exit_status([Finding(id, "", "") for id in ids]) == status


def test_finding_on_several_nodes_is_printed_once_with_its_fix_and_page(capsys):
    console.report([Finding("gpu-busy", "It is busy", "Wait.", node) for node in ("node-b", "node-a")])
    out, err = capsys.readouterr()
    what, fix, page = err.splitlines()
    assert (out, what, fix) == ("", "node-a, node-b: It is busy [gpu-busy]", "  Fix: Wait.")
    assert page.endswith("runbooks/failures/gpu-busy.md")


def test_consent_is_not_read_from_a_pipe(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("yes\n"))
    with refused("bad-argument", "--yes"):
        console.confirm("Stop them?")
