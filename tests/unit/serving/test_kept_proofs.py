"""A slow check is repeated when anything that it rests on has changed, and not otherwise."""

import copy
from pathlib import Path

import launched
import pytest
from cli import ROOT
from stand_ins import refused

from sublet_node import layout, system
from sublet_node.findings import refusal
from sublet_node.ledger import ledger
from sublet_node.machine import proofs
from sublet_node.serving import reach, server, settled, soundness, use

LAB = ROOT / "trials/lab.yml"


@pytest.fixture
def store(tmp_path):
    (tmp_path / "runtimes").mkdir()
    return str(tmp_path)


def test_a_pass_holds_for_its_key_and_its_time(store, monkeypatch):
    monkeypatch.setattr(proofs.time, "time", lambda: 1000)
    proofs.keep(store, "one")
    assert (proofs.passed_at(store, "one", 60), proofs.passed_at(store, "other")) == (1000, None)
    for now in (1060, 999):
        monkeypatch.setattr(proofs.time, "time", lambda now=now: now)
        assert proofs.passed_at(store, "one", 60) is None


def test_a_damaged_file_holds_none_and_is_replaced(store):
    Path(store, "runtimes/proofs.checked").write_text("[1, 2")
    assert proofs.passed_at(store, "one") is None
    proofs.keep(store, "one")
    assert proofs.passed_at(store, "one")


def test_the_long_prompt_is_sent_once_and_again_after_a_failure_or_with_deep(store, monkeypatch):
    sent, outcomes = [], iter([None, " Paris", " Paris", " Paris", "wrong", " Paris"])

    def wait(served, seconds, limit, long):
        sent.append(long)
        if (answer := next(outcomes)) == "wrong":
            raise refusal("wrong-answer", "It is wrong", "Do not trust it.")
        return {"answer": answer}

    monkeypatch.setattr(server, "wait", wait)
    proof = {"store": store, "key": "launch"}
    for deep in (False, False, False, True):
        server.wait_once({}, 0, 0, proof, deep)
    with refused("wrong-answer"):
        server.wait_once({}, 0, 0, proof, False)
    proofs.forget_all(store)
    server.wait_once({}, 0, 0, proof, False)
    assert sent == [True, True, False, True, False, True]


def test_without_the_long_prompt_mixed_up_requests_are_still_found():
    asked = []

    def ask(prompt, most):
        asked.append(len(prompt.split()))
        return " Paris!!!" if most > 2 else " river window silver candle"

    with refused("wrong-answer", "several requests at once"):
        soundness.check(ask, {"prompt": "The capital of France is", "expect": "Paris"}, " Paris.", 32768, long=False)
    assert max(asked) < 50


def bases(fleet):
    given = launched.given(LAB, fleet, "node-a")
    return given["serve"]["basis"], given["proofs"]["basis"]


@pytest.mark.parametrize(
    "change",
    [
        lambda node: node.facts["loan"].update(boot_id="another"),
        lambda node: node.host["env"].update(NCCL_DEBUG="INFO"),
        lambda node: node.facts.update(address="192.0.2.99"),
        lambda node: next(iter(node.facts["runtimes"].values())).update(versions={"torch": "9"}),
    ],
    ids=["a reboot", "a variable", "an address", "an upgrade"],
)
def test_a_change_on_any_node_calls_for_both_checks_again(change):
    fleet = launched.prepared(LAB)
    changed, later = copy.deepcopy(fleet), copy.deepcopy(fleet)
    change(changed.nodes["node-b"])
    for node in later:
        node.facts["loan"]["id"] = "20270102-000000-another-0000"
    assert bases(later) == bases(fleet)
    assert not set(bases(changed)) & set(bases(fleet))


def test_a_firewalls_rules_count_and_its_counters_do_not(sandbox):
    def with_rules(text):
        (program := sandbox / "bin/iptables-save").write_text(f"#!/bin/sh\nprintf '{text}'")
        program.chmod(0o755)
        return reach.state_of("lo")

    first = with_rules("# at noon\\n:INPUT ACCEPT [1:60]\\n")
    assert with_rules("# at one\\n:INPUT ACCEPT [9:900]\\n") == first != with_rules(":INPUT DROP [1:60]\\n")


@pytest.mark.parametrize("harm", ["stop", "edit", "delete", "record"])
def test_a_node_is_settled_until_something_of_the_loans_is_touched(loan, systemd, sandbox, harm):
    script = sandbox / "tmp/serve.sh"
    with ledger.required() as book:
        entries = [{"kind": "unit", "phase": "stop", "name": "ours.service", "state": "stopped"}]
        book.record("serve", [*entries, {"kind": "path", "phase": "cleanup", "name": str(script)}], False)
    systemd.add("ours.service")
    script.write_text("one")
    assert settled.inputs() is None
    settled.note("asked")
    assert settled.inputs() == "asked"
    if harm == "stop":
        system.systemctl("stop", "ours.service")
    elif harm == "record":
        with ledger.required() as book:
            book.record("serve", [{"kind": "path", "phase": "cleanup", "name": f"{script}.2"}], False)
    else:
        script.write_text("other") if harm == "edit" else script.unlink()
    assert settled.inputs() is None


def test_what_the_timer_writes_does_not_unsettle_a_node(loan):
    written = {layout.NOTICE: "release", **{layout.RUN + name: "cleanup" for name in use.FILES}}
    with ledger.required() as book:
        book.record("serve", [{"kind": "path", "phase": phase, "name": name} for name, phase in written.items()], False)
    settled.note("asked")
    for path in map(Path, written):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("later")
    assert settled.inputs() == "asked"
