"""The fabric's tests, with real torch, are repeated only when there is a reason."""

import pytest
from lab_nodes import NODES

pytestmark = [pytest.mark.lab, pytest.mark.full]
KEPT = "The fabric passed its tests at"


def test_a_pass_outlasts_its_loan_but_not_a_failed_start(rig, node_a):
    lent = rig(NODES[:2], sample="lab-no-ray")
    node_a.check_output("rm -f /data/sublet/runtimes/proofs.checked")

    def bringup(expect=0):
        said = lent.invoke("trial.bringup", "--yes", "--trial", lent.trial, expect=expect).stderr
        lent.invoke("trial.teardown")
        return said

    assert KEPT not in bringup()
    lent.switch("dies", "Connection reset by peer")
    assert KEPT in bringup(expect=1)
    node_a.check_output("test ! -e /data/sublet/runtimes/proofs.checked")
    for node in lent.nodes:
        node.check_output("rm /run/stand-in/dies")
    assert KEPT not in bringup()
    lent.assert_as_found()
