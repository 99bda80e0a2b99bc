"""Outside the lab, nobody's service is stopped without a yes."""

import io
import re

import pytest
from cli import ROOT
from invoke import Context
from stand_ins import refused

from sublet import trial as trials
from sublet.launch.fleet import Fleet, Node
from sublet.playing.session import Session
from sublet.tasks.program import namespace

RESIDENTS = [{"name": "stt", "ray": None}, {"name": "their-ray", "ray": True}]
FLEET = Fleet(
    {
        name: Node(name, {"residents": RESIDENTS, "is_head": name == "a", "default_trial": None, "gpus": [0]})
        for name in "ab"
    }
)
TRIAL = trials.load(trials.find("lab"))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def session():
    return Session(str(ROOT / "inventory/example"))


def test_with_no_terminal_it_takes_the_flag(session, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    with refused("bad-argument", "--yes"):
        session.ask_consent(FLEET, TRIAL, ["quiet"], yes=False)
    session.ask_consent(FLEET, TRIAL, ["quiet"], yes=True)
    assert capsys.readouterr().err.count("a: stt, their-ray") == 2


@pytest.mark.parametrize("answer", ["\n", "", "no\n"])
def test_anything_but_yes_is_no(session, monkeypatch, answer):
    monkeypatch.setattr("sys.stdin", Terminal(answer))
    with pytest.raises(SystemExit, match="1"):
        session.ask_consent(FLEET, TRIAL, ["quiet"], yes=False)


def test_the_ray_step_asks_only_about_an_owners_ray(session, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", Terminal("Y\n"))
    session.ask_consent(FLEET, TRIAL, ["ray"], yes=False)
    assert "a: their-ray\n" in capsys.readouterr().err


@pytest.mark.parametrize(("trial", "listed"), [("lab", ["a", "b"]), ("qwen3.5-397b-kt", ["a"])])
def test_a_step_asks_only_about_the_nodes_that_its_engine_uses(monkeypatch, capsys, trial, listed):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    monkeypatch.setattr(Session, "inspect", lambda _: FLEET)
    with pytest.raises(SystemExit):
        namespace["trial.quiet"](Context(), inventory=str(ROOT / "inventory/example"), trial=trial)
    assert re.findall(r"(\w): stt, their-ray", capsys.readouterr().err) == listed


@pytest.mark.parametrize(
    ("steps", "pauses", "asked"),
    [
        (["lease"], {}, "stt, their-ray"),
        (["ray"], {"their-ray": "open"}, "stt"),
        (["quiet"], {"their-ray": "done"}, "their-ray"),
        (["quiet"], {"their-ray": "open"}, None),
    ],
)
def test_in_an_open_loan_it_asks_only_about_those_that_are_not_down(session, capsys, steps, pauses, asked):
    baseline = {"residents": [{"name": "stt", "state": "stopped"}, {"name": "their-ray", "state": "healthy"}]}
    loan = {"steps": steps, "baseline": baseline, "pauses": [{"resident": n, "status": s} for n, s in pauses.items()]}
    session.ask_consent(Fleet({"a": Node("a", FLEET.nodes["a"].host, {"loan": loan})}), TRIAL, ["quiet"], bool(asked))
    assert re.findall(r"  a: (.*)", capsys.readouterr().err) == [asked] * bool(asked)
