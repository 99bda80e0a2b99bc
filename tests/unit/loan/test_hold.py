"""What a command's hold on the nodes does when its steps pass, and when they fail."""

import json
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from cli import lab_trial
from stand_ins import refused

from sublet.launch import context
from sublet.launch.fleet import Fleet, Node
from sublet.loan import teardown
from sublet.loan.hold import hold
from sublet.playing import runner
from sublet.sweep import sweeping
from sublet_node.findings import refusal


class Site:
    """Stands in for a session, and notes what is done to the nodes."""

    inventory = Path("inventory")

    def __init__(self):
        self.loan, self.fails_at, self.step, self.done = None, None, "", []

    def inspect(self):
        host = {"is_head": True, "fuse": 600, "default_trial": None}
        return Fleet({"a": Node("a", host, {"claim": None, "loan": self.loan})})

    def ask_consent(self, _fleet, _trial, steps, _yes, term):
        self.done += ["asked"] * ("quiet" in steps)

    def run_steps(self, names, _check, **variables):
        self.variables = variables
        for self.step in names:
            if self.step == self.fails_at:
                raise refusal("task-failed", "It went wrong", "")
        self.done.append("ran")
        return runner.Run()

    def tear_down(self, _session, loan):
        self.done.append("given back" if loan == self.variables["loan"] else "another loan given back")
        return {"nodes": {}, "run_directory": None}, []


@pytest.fixture
def site(monkeypatch):
    made = Site()
    monkeypatch.setattr(teardown, "tear_down", made.tear_down)
    monkeypatch.setattr(runner, "play", lambda *_, state, **__: made.done.append(f"claim {state}"))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return made


@pytest.fixture
def other(tmp_path):
    return str(lab_trial(tmp_path, "other"))


@pytest.fixture
def lent(site, tmp_path):
    file = str(lab_trial(tmp_path, "first"))
    site.loan = {"id": "1-first", "trial": "first", "trial_file": file, "operator": context.operator(), "lease": 3600}
    return site


@pytest.mark.parametrize(
    ("fails_at", "keep", "done"),
    [
        ("stage", False, ["asked", "claim dropped"]),
        ("quiet", False, ["asked", "given back", "claim dropped"]),
        ("quiet", True, ["asked", "claim dropped"]),
    ],
)
def test_a_failure_gives_back_the_loan_that_it_opened(site, other, fails_at, keep, done):
    site.fails_at = fails_at
    ending = refused("task-failed") if fails_at == "stage" else pytest.raises(SystemExit, match="1")
    with ending, hold(site, other, "1h", keep=keep) as held:
        held.run()
    assert site.done == done
    assert (site.variables["lease"], site.variables["bringup"]["fuse"]) == ("1h", not keep)


@pytest.mark.parametrize("options", [{"check": True}, {"renew": False}])
def test_a_check_and_a_single_step_claim_nothing_and_roll_nothing_back(site, other, options):
    site.fails_at = "quiet"
    with refused("task-failed"), hold(site, other, steps=["quiet"], **options) as held:
        held.run()
    assert (site.done, "bringup" in site.variables) == (["asked"] * ("renew" in options), False)


def test_a_command_can_serve_and_then_give_back(site, other):
    with hold(site, other) as held:
        held.run()
        assert held.give_back() == []
    assert site.done == ["asked", "ran", "given back"]


def test_a_switch_joins_the_loan_and_never_gives_it_back(lent, other, capsys):
    with hold(lent, other, "5m") as held:
        held.run()
        held.give_back()
    assert (lent.done, lent.variables["loan"], lent.variables["trial"]) == (["asked", "ran"], "1-first", other)
    assert "keeps its lease" in capsys.readouterr().err


def test_a_switch_that_fails_while_preparing_says_that_nothing_was_stopped(lent, other, capsys):
    lent.fails_at = "runtime"
    with refused("task-failed"), hold(lent, other) as held:
        held.run()
    assert "Nothing was stopped, and the loan is still for trial first." in capsys.readouterr().err


def test_a_switch_that_fails_later_keeps_the_loan_and_says_how_to_go_back(lent, other, capsys):
    lent.fails_at = "serve"
    with pytest.raises(SystemExit, match="1"), hold(lent, other, json=True) as held:
        held.run()
    said = capsys.readouterr()
    assert lent.done == ["asked", "claim dropped"]
    assert [each["id"] for each in json.loads(said.out)["findings"]] == ["task-failed"]
    for words in ("Loan 1-first stays open", f"trial.bringup --trial {lent.loan['trial_file']}", "themselves back by"):
        assert words in said.err


@pytest.mark.parametrize("switches", [True, False])
def test_a_sweep_of_another_trial_switches_the_loan_first(lent, other, monkeypatch, switches):
    record = SimpleNamespace(take_up=lambda *_: None, state={}, sweep=SimpleNamespace(variants={}))
    monkeypatch.setattr(sweeping, "_planned", lambda *_, **__: record)
    monkeypatch.setattr(sweeping.Sweeper, "sweep", lambda _: lent.done.append("swept") or [])
    assert sweeping.run(lent, sweeping.Wanted(None, other * switches, False, None)) == ({}, [])
    assert lent.done == [*["asked", "ran"] * switches, "swept", "claim dropped"]
