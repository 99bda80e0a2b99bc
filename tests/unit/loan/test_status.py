"""What the operator reads of a node's real ledger."""

import launched
import pytest
from cli import lab_trial
from stand_ins import move_deadline, record

from sublet.loan import status
from sublet.playing import runner
from sublet_node import system
from sublet_node.findings import Finding
from sublet_node.lease import lease, tick
from sublet_node.ledger import ledger

ENDPOINT = {"host": "127.0.0.1", "port": 8000, "model": "tiny"}


def lines(server=None, findings=()):
    held, last = ledger.read(), ledger.last_closed()
    facts = {"loan": held and held.summary(), "last_loan": last and last.summary(), "ray": "active"}
    results = {
        "sublet_facts": facts | {"endpoint": server and ENDPOINT},
        **({"sublet_server": server} if server else {}),
    }
    return status.describe(status.summarise(runner.Run({"a": results}, list(findings))))


def test_free_fleet_is_idle_only_if_every_node_said_so():
    assert lines() == ["State: idle", "a: not on loan"]
    assert lines(findings=[Finding("unreachable", "no route", "", "b")])[0] == "State: partial"


def test_node_that_was_not_seen_is_unknown():
    missing = lines(findings=[Finding("member-missing", "", "", "b")])
    assert missing == ["State: partial", "a: not on loan", "b: UNKNOWN; it may be on loan"]
    silent = status.summarise(runner.Run({"a": {"sublet_host": {}}}))
    assert (silent["state"], silent["unknown"], len(silent["findings"])) == ("partial", ["a"], 1)


def test_serving_node_names_its_holder_and_deadline(armed, clock):
    assert lines({"state": "serving"}) == [
        "State: serving (trial demo)",
        "Endpoint: tiny at 127.0.0.1:8000 on a",
        f"a: on loan to ada@desk until {system.clock(clock.now + 3600)}; Ray active",
        f"  {system.clock(clock.now)}  taken",
    ]


@pytest.mark.parametrize(
    ("server", "state", "said"),
    [({"state": "starting"}, "partial", "starting"), ({"state": "failed", "problem": "it died"}, "failed", "it died")],
)
def test_server_that_does_not_serve(armed, server, state, said):
    assert {f"State: {state} (trial demo)", f"Server: {said}"} < set(lines(server))


def test_a_trial_that_is_being_prepared_is_named_beside_the_one_that_serves(armed):
    facts = {"loan": ledger.read().summary() | {"trial_file": "/demo.yml"}, "last_loan": None, "ray": "active"}
    facts |= {"endpoint": ENDPOINT, "claim": {"operator": "ada@desk", "trial": "other"}}
    found = status.summarise(runner.Run({"a": {"sublet_facts": facts, "sublet_server": {"state": "serving"}}}))
    assert status.describe(found)[:2] == ["State: serving (trial demo)", "ada@desk is bringing up trial other"]
    assert found["trial_file"] == "/demo.yml"


def test_lit_fuse_is_shown(armed, clock):
    move_deadline(lease.set_fuse, 600)
    assert f"until {system.clock(clock.now + 600)}, or longer while the command that borrowed it runs" in lines()[1]


def test_trouble_is_shown_before_and_after_the_node_acts(armed, clock):
    watch = {"kind": "watch", "phase": "stop", "name": "the server", "event": "server-lost", "grace": 60}
    record(watch | {"check": {"unit": "server.service"}})
    tick.tick()
    clock.advance(60)
    why = "because the server was lost (server.service is inactive)"
    assert f"  gives itself back at {system.clock(clock.now)}, {why}" in lines()
    tick.tick()
    assert lines()[:2] == ["State: idle", "a: not on loan; last lent to ada@desk"]
    assert lines()[-1] == f"  {system.clock(clock.now)}  given back by the node, {why}"


def test_only_the_latest_events_are_shown(armed):
    with ledger.required() as book:
        for number in range(20):
            book.note(str(number))
        book.save()
    assert [line.split()[-1] for line in lines()[2:]] == list(map(str, range(20 - status.MOST_EVENTS, 20)))


@pytest.mark.parametrize(
    ("host", "shared_at"),
    [("127.0.0.1", None), ("0.0.0.0", "http://198.51.100.7:8000/v1"), ("192.0.2.9", "http://192.0.2.9:8000/v1")],
)
def test_a_shared_endpoint_has_an_address_that_a_colleague_can_use(tmp_path, host, shared_at):
    (tmp_path / "key").write_text("a-key")
    fleet = launched.prepared(path := lab_trial(tmp_path, serve={"host": host}, api_key_file="key"))
    fleet.head.facts["name_on_network"] = "198.51.100.7"
    endpoint = status.shown_endpoint(launched.given(path, fleet, fleet.head.name)["serve"]["endpoint"])
    assert endpoint.get("shared_at") == shared_at
    assert status.endpoint_line({"head": "a", "endpoint": endpoint}).endswith(f"{shared_at}, with the API key") == bool(
        shared_at
    )
