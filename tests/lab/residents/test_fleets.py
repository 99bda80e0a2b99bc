"""Generated fleets of untidy residents: each comes back as it was, or sublet has said which will not.

SUBLET_FLEETS_COMMIT=e60db59 runs them against that commit's code.
SUBLET_FLEETS_SEEDS="40 41" runs other fleets in place of the full set.
"""

import os

import pytest
import released
from cli import run
from fleets.generator import FULL, SCRIPT, SMALL, UNIT, Fleet, Resident, generate
from fleets.loan import faults_of

pytestmark = pytest.mark.lab

CHOSEN = [generate(int(seed)) for seed in os.environ.get("SUBLET_FLEETS_SEEDS", "").split()]


def on_their_nodes(fleets):
    return [pytest.param(each, marks=pytest.mark.on(each.node)) for each in fleets]


@pytest.fixture
def code(monkeypatch):
    if not (commit := os.environ.get("SUBLET_FLEETS_COMMIT")):
        return {}
    monkeypatch.setattr(released, "COMMIT", run("git", "rev-parse", commit).stdout.strip())
    return released.options()


@pytest.mark.parametrize("fleet", on_their_nodes(SMALL), ids=str)
def test_a_small_fleet_comes_back(rig, code, fleet):
    faults = faults_of(fleet, rig, **code)
    assert not faults, "\n".join(faults)


@pytest.mark.full
@pytest.mark.parametrize("fleet", on_their_nodes(CHOSEN or FULL), ids=str)
def test_a_fleet_comes_back_or_sublet_names_who_will_not(rig, code, fleet):
    faults = faults_of(fleet, rig, **code)
    assert not faults, "\n".join(faults)


@pytest.mark.full
@pytest.mark.on("node-a")
def test_the_judge_fails_the_release_that_lost_residents(rig):
    residents = backend, dependent, follower, script = (
        Resident(0, UNIT, frozenset({"slow to start"}), "http", start_seconds=4),
        Resident(1, UNIT, frozenset({"needs"}), backend=0),
        Resident(2, UNIT, frozenset({"StopPropagatedFrom"}), backend=0),
        Resident(3, SCRIPT),
    )
    faults = faults_of(Fleet(0, "node-a", "teardown", residents), rig, **released.options())
    assert {
        f"{dependent}: {dependent.name} was started before {backend.name} was ready",
        f"{follower}: {follower.name} is down",
        f"{script}: {script.name} was started with LC_ALL=C",
    } <= {*faults}
