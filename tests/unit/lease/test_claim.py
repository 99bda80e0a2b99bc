from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from faults import Disk
from stand_ins import refused

from sublet_node import layout, system
from sublet_node.findings import Refusal
from sublet_node.lease import claim
from sublet_node.ledger import ledger


def make(id, **more):
    claim.make({"id": id, "operator": f"{id}@desk", "trial": "demo", **more})
    return claim.current()["id"]


def test_second_bringup_is_refused_with_the_first_and_when_it_lapses(clock):
    assert make("ada") == make("ada") == "ada"
    with refused("loan-held", "ada@desk is bringing up trial demo", system.clock(clock.now + claim.LIFETIME)):
        make("bo")


def test_of_racing_bringups_exactly_one_wins():
    def wins(id):
        with suppress(Refusal):
            return make(id)

    with ThreadPoolExecutor(6) as pool:
        assert list(filter(None, pool.map(wins, "abcdef"))) == [claim.current()["id"]]


def test_claim_lapses_unless_it_is_renewed(clock):
    make("ada")
    clock.advance(claim.LIFETIME - 1)
    claim.renew("ada")
    clock.advance(claim.LIFETIME - 1)
    claim.renew("bo")
    assert claim.current()["id"] == "ada"
    clock.advance(1)
    assert make("bo") == "bo"


def test_claim_from_the_future_holds_nobody_up(clock):
    make("ada")
    clock.advance(-86400)
    assert make("bo") == "bo"


@pytest.mark.parametrize("step", [-7200, -100, 7200])
def test_setting_the_clock_neither_ends_nor_lengthens_a_claim(clock, step):
    make("ada")
    clock.advance(claim.LIFETIME - 1)
    clock.step(step)
    with refused("loan-held", system.clock(clock.now + 1)):
        make("bo")
    clock.advance(1)
    assert make("bo") == "bo"


def test_only_the_claim_that_is_known_dead_is_replaced():
    make("ada")
    with refused("loan-held"):
        make("bo", replaces="earlier")
    assert make("bo", replaces="ada") == "bo"


def test_loser_does_not_drop_the_winners_claim():
    make("ada")
    claim.drop("bo")
    assert claim.current()["id"] == "ada"
    claim.drop("ada")
    claim.renew("ada")
    assert claim.current() is None


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b'{"seen": "now"}', b"\xff"])
def test_damaged_claim_holds_nobody_up(content):
    ledger.make_folder()
    Path(layout.LEDGER, "claim.json").write_bytes(content)
    assert make("ada") == "ada"


def test_full_disk_is_left_for_the_steps_to_report():
    finished = False
    with Disk().failing("disk fills"):
        claim.make({"id": "ada"})
        finished = True
    assert (finished, claim.current()) == (True, None)


def test_claim_is_no_loan():
    make("ada")
    assert (ledger.read(), ledger.last_closed()) == (None, None)
