"""A whole loan whose output nobody reads."""

import pytest
from cli import invoke, run

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.on("node-a")]


def test_lost_streams_change_nothing_and_a_dry_teardown_is_refused(rig):
    lent = rig(["node-a"])

    def shell(words, loss):
        line = f"set -o pipefail; invoke {words} --inventory {lent.inventory} {loss}"
        done = run("bash", "-c", line, timeout=300)
        assert "Traceback" not in done.stderr
        return done

    shell(f"trial.bringup --yes --trial {lent.trial}", "<&- >/dev/full")
    assert shell("trial.logs --follow", "| head -1").stdout.count("\n") == 1
    invoke("--dry", "trial.teardown", "--inventory", lent.inventory, expect=2)
    assert "serving" in shell("trial.status", "2>&-").stdout
    shell("trial.teardown", "2>&1 | true")
    lent.assert_as_found()
