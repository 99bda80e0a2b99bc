import os

import pytest
import rig as rigs
import schedule
import stores
from cli import invoke
from lab_nodes import gpu_node, host, node, node_a, node_b, node_c  # noqa: F401

from sublet import lab
from sublet_node.findings import Refusal


@pytest.fixture(scope="session", autouse=True)
def the_lab(tmp_path_factory):
    """One lab for all of these tests. One that is up already is used, and SUBLET_LAB_SHARED=1 leaves it to others."""
    try:
        lab.check_host()
    except Refusal as refusal:
        (pytest.fail if os.environ.get("SUBLET_REQUIRE_LAB") else pytest.skip)(str(refusal))
    was_up = lab.is_up()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SUBLET_RUNS", str(tmp_path_factory.mktemp("runs")))
        try:
            stores.up()
            yield
        finally:
            if os.environ.get("SUBLET_LAB_SHARED") != "1":
                invoke("trial.teardown" if was_up else "lab.down")


def give_back(names):
    """So that a test that fails with a loan open does not fail the next."""
    for name in names:
        lab.set_cables(name, management=True, fabric=True)
        host(name).check_output(f"rm -rf {rigs.SWITCHES} /var/lib/sublet/ledger/claim.json")
        host(name).check_output("[ ! -e /var/lib/sublet/sublet-node ] || /var/lib/sublet/sublet-node give-back")


@pytest.fixture
def allowed(request):
    """The nodes that this test may touch. Another lane may be using the others."""
    return [name for name in lab.NODES if name in (schedule.nodes_of(request.node) or lab.NODES)]


@pytest.fixture
def given_back(allowed):
    yield
    give_back(allowed)


@pytest.fixture(scope="session")
def prepared(the_lab):
    with stores.in_turn():
        if not host("node-b").file("/data/trials/checkpoints").exists:
            stores.prepare()
        rigs.install_stand_ins()


@pytest.fixture
def with_zoo(prepared, allowed):
    """Name it before `rig`, so that the loan is given back first."""
    assert "node-b" in allowed
    try:
        rigs.zoo("up")
        yield
    finally:
        rigs.zoo("down")


@pytest.fixture
def rig(prepared, allowed, tmp_path):
    used = []

    def make(names=lab.NODES, **options):
        assert {*names} <= {*allowed}, "the test's `on` mark leaves out a node that it uses"
        used.extend(names)
        return rigs.Rig(tmp_path, names, **options)

    yield make
    give_back(used)
