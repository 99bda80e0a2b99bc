"""Outside the lab, nobody's service is stopped without a yes."""

import io

import pytest
from cli import ROOT
from stand_ins import refused

from sublet.fleet import Fleet, Node
from sublet.session import Session

RESIDENTS = [{"name": "stt", "ray": None}, {"name": "their-ray", "ray": True}]
FLEET = Fleet({"a": Node("a", {"residents": RESIDENTS})})


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def session():
    return Session(str(ROOT / "inventory/example"))


def test_with_no_terminal_it_takes_the_flag(session, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    with refused("bad-argument", "--yes"):
        session.ask_consent(FLEET, ["quiet"], yes=False)
    session.ask_consent(FLEET, ["quiet"], yes=True)
    assert capsys.readouterr().err.count("a: stt, their-ray") == 2


@pytest.mark.parametrize("answer", ["\n", "", "no\n"])
def test_anything_but_yes_is_no(session, monkeypatch, answer):
    monkeypatch.setattr("sys.stdin", Terminal(answer))
    with pytest.raises(SystemExit, match="1"):
        session.ask_consent(FLEET, ["quiet"], yes=False)


def test_the_ray_step_asks_only_about_an_owners_ray(session, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", Terminal("Y\n"))
    session.ask_consent(FLEET, ["ray"], yes=False)
    assert "a: their-ray\n" in capsys.readouterr().err
