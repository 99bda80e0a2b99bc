"""The release lends and serves. Today's code takes the loan over, and ends it."""

import pytest
import released
from lab_nodes import RESIDENTS, ledger, running_residents
from rig import AS_RELEASED, LOAN_STEPS, ZOO

from sublet_node.ledger.ledger import FORMAT

pytestmark = pytest.mark.lab


def lend(made):
    """Its own playbooks, since the stores are full. Gives each node's ledger as it left it."""
    released.run(*made.playbooks(*LOAN_STEPS))
    books = [ledger(node) for node in made.nodes]
    assert {book["format"] for book in books} == {2}
    return books


def starts(node):
    """When each resident's process last began. Stopping one leaves that as it is."""
    return node.check_output(f"systemctl show -p Id -p InactiveExitTimestampMonotonic {' '.join(RESIDENTS[node.name])}")


def assert_carried_on(node, old):
    """The same loan in today's format, with nothing undone."""
    now = ledger(node)
    assert (now["format"], now["loan"]["id"]) == (FORMAT, old["loan"]["id"])
    assert open_entries(old) <= open_entries(now)


def open_entries(book):
    """Of the changes that outlive a server."""
    lasting = (each for each in book["entries"] if each["step"] != "serve" and each["status"] == "open")
    return {(each["number"], each["phase"], each["kind"], each["name"]) for each in lasting}


def assert_given_back(made):
    made.assert_as_found()
    for node in made.nodes:
        assert {each["status"] for each in made.last_ledger(node)["entries"]} == {"done"}


@pytest.mark.on("node-a")
def test_todays_code_sees_carries_on_extends_and_ends_a_released_loan(rig, node_a):
    made = rig(["node-a"], **AS_RELEASED)
    started = starts(node_a)
    [old] = lend(made)
    assert made.json("trial.status")["state"] == "serving"

    assert "Paris" in made.json("trial.serve", "--trial", made.trial)["answer"]
    assert_carried_on(node_a, old)
    made.invoke("trial.extend", "--lease", "5h")
    assert ledger(node_a)["loan"]["deadline"] - old["loan"]["deadline"] == pytest.approx(3 * 3600, abs=900)
    assert (running_residents(node_a), starts(node_a)) == ([], started)

    assert made.json("trial.teardown")["findings"] == []
    assert_given_back(made)


@pytest.mark.full
@pytest.mark.on("node-a")
def test_todays_teardown_ends_a_released_bringup_as_it_stands(rig):
    made = rig(["node-a"], **AS_RELEASED)
    released.invoke("trial.bringup", "--inventory", made.inventory, "--yes", "--trial", made.trial)
    assert made.json("trial.teardown")["findings"] == []
    assert_given_back(made)


@pytest.mark.full
@pytest.mark.on("node-a")
def test_a_released_loan_that_todays_bringup_carried_on_ends_by_itself(rig, node_a):
    made = rig(["node-a"], **AS_RELEASED)
    started = starts(node_a)
    [old] = lend(made)
    assert "Paris" in made.bringup()["answer"]
    assert_carried_on(node_a, old)
    assert (running_residents(node_a), starts(node_a)) == ([], started)
    made.expire()
    assert_given_back(made)


@pytest.mark.full
@pytest.mark.parametrize(("carried_on", "end"), [(False, "teardown"), (True, "expiry")])
@pytest.mark.on("node-b")
def test_containers_and_scripts_that_the_release_stopped_come_back(with_zoo, rig, node_b, carried_on, end):
    made = rig(["node-b"], residents={"node-b": ZOO}, **AS_RELEASED)
    [old] = lend(made)
    assert {"unit", "container", "command"} <= {each["kind"] for each in old["entries"] if each.get("resident")}
    if carried_on:
        made.serve()
        assert_carried_on(node_b, old)
    made.recover(end)
    assert_given_back(made)
