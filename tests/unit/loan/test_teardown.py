"""What the operator reads after a teardown."""

from types import SimpleNamespace

import pytest

from sublet.loan import teardown
from sublet.playing import runner
from sublet_node.audit.audit import CHANGED, KEPT, ON_LOAN
from sublet_node.findings import RESIDUE, Finding

CLOSED = {"id": "1", "ending": "given back by the operator", "outstanding": []}
EXPIRED = CLOSED | {"ending": "given back by the node, at the end of the lease"}
LOST = CLOSED | {"ending": "given back by the node, because Ray on operator-1 was lost (it refuses connections)"}
HELD = {"id": "1", "deadline": None, "outstanding": ["stt.service", "sublet-lease.timer"]}


def node(undone=None, released=False, held=None, last=None, **more):
    facts = {"loan": held, "last_loan": last, "checkpoints": {}}
    return {"sublet_undo": {"loan": undone, "released": released}, "sublet_facts": facts, **more}


def lines(findings=(), **results):
    run = runner.Run(results, list(findings))
    outcome, _ = teardown.tear_down(SimpleNamespace(lab_is_down=False, play=lambda *_, **__: run))
    return teardown.describe(outcome)


@pytest.mark.parametrize(
    ("results", "headline"),
    [
        (node("1", True, last=CLOSED), "given back"),
        (node("1", True, last=EXPIRED), EXPIRED["ending"]),
        (node("1", True, last=LOST | {"by_operator": False}), LOST["ending"]),
        (node("1", True, last=LOST), LOST["ending"]),
        (node("1", True, last=CLOSED | {"ending": "worded anew", "by_operator": True}), "given back"),
        (node(last=CLOSED, sublet_collect={}), "given back"),
        (node(last=CLOSED), "not on loan"),
        (node(), "not on loan"),
        (node("1", held=HELD), "STILL HELD, and the node will retry. Outstanding: stt.service, sublet-lease.timer"),
        (node(held=HELD), "in another loan until teardown"),
    ],
    ids=[
        "returned",
        "begun-by-the-node",
        "peer-named-operator",
        "so-in-a-released-record",
        "by-its-field",
        "finished-by-the-timer",
        "rerun",
        "never-lent",
        "stuck",
        "anothers",
    ],
)
def test_headline(results, headline):
    assert lines(a=results) == [f"a: {headline}"]


@pytest.mark.parametrize("results", [{}, {"sublet_host": {"archive": None}}, {"sublet_undo": {"loan": None}}])
def test_node_whose_results_are_missing_is_unknown_and_a_failure(results):
    session = SimpleNamespace(lab_is_down=False, play=lambda *_, **__: runner.Run({"a": results}))
    outcome, findings = teardown.tear_down(session)
    assert teardown.describe(outcome) == ["a: UNKNOWN. It did not say whether it is on loan"]
    assert [(each.id, each.node) for each in findings] == [("task-failed", "a")]


@pytest.mark.parametrize("id", ["member-missing", "task-failed"])
def test_node_that_only_a_finding_names_is_unknown(id):
    assert lines([Finding(id, "", "", "b")], a=node())[1].startswith("b: UNKNOWN")


def test_node_with_a_dead_timer_is_not_said_to_retry():
    results = node("1", held=HELD)
    results["sublet_facts"]["guard"] = {"problem": "its timer is inactive"}
    assert "may not retry, because its timer is inactive" in lines(a=results)[0]


def test_unreached_node_stands_out_beside_those_that_came_back():
    returned = node("1", True, last=CLOSED, sublet_collect={"run": "runs/1"})
    first, second, last = lines([Finding("unreachable", "no route", "", "a")], b=returned)
    assert first.startswith("a: NOT REACHED")
    assert (second, last) == ("b: given back", "Run directory: runs/1")


@pytest.mark.parametrize(
    ("found", "said"),
    [
        ({"state": "healthy"}, "healthy"),
        ({"state": "stopped"}, "stopped"),
        ({"state": "stopped", "woken_by": ["a.socket", "a.timer"]}, "stopped, until a.socket or a.timer wakes it"),
        ({"state": "unhealthy", "problem": "503"}, "unhealthy: 503"),
        ({"state": "unhealthy", "problem": "503", "unhealthy_before": True}, "as it was before the loan: 503"),
        ({"state": "healthy", "unhealthy_before": True}, "healthy"),
    ],
)
def test_resident(found, said):
    resident = {"name": "stt", "problem": None, "woken_by": [], "unhealthy_before": False} | found
    assert lines(a=node(sublet_health={"residents": [resident]}))[1].endswith(f" {said}")


def test_differences_are_grouped_and_the_open_loans_only_counted():
    rows = [
        (RESIDUE, "path", "/store/fragment", "not ours", 64 << 20),
        (CHANGED, "port", "*:22", "is listening", None),
        (KEPT, "path", "/store/weights", "weights", 3 << 30),
        (KEPT, "unit", "stt.service", ON_LOAN, None),
        (KEPT, "unit", "tts.service", ON_LOAN, None),
    ]
    differences = [dict(zip(("category", "kind", "name", "detail", "size"), row, strict=True)) for row in rows]
    for each in differences[3:]:
        each["on_loan"] = True
    purged = {"removed": [{"path": "/store/cache", "size": 1}]}
    assert lines(a=node(sublet_audit={"differences": differences}, sublet_purge=purged))[1:] == [
        "  purged /store/cache (1 KiB)",
        "  2 differences are part of the open loan; --json lists them",
        "  kept on purpose:",
        "    /store/weights (3.0 GiB): weights",
        "  changed by someone else:",
        "    port *:22: is listening",
        "  RESIDUE:",
        "    /store/fragment (64 MiB): not ours",
    ]
