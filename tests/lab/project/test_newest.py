"""One loan from a controller with the newest Python and ansible-core, in the environment that scripts/newest makes."""

import os
from pathlib import Path

import cli
import pytest
from lab_nodes import running_residents

NEWEST = os.environ.get("SUBLET_TEST_NEWEST")
pytestmark = [pytest.mark.lab, pytest.mark.skipif(not NEWEST, reason="Run scripts/newest with this file.")]


@pytest.mark.on("node-b")
def test_a_loan_from_bringup_to_teardown(rig, node_b, monkeypatch):
    monkeypatch.setattr(cli, "BIN", Path(NEWEST))
    assert cli.run("sh", "-c", "command -v invoke").stdout == f"{NEWEST}/invoke\n"
    made = rig(["node-b"])
    assert "Paris" in made.bringup()["answer"]
    assert running_residents(node_b) == []
    assert made.json("trial.teardown")["findings"] == []
    made.assert_as_found()
