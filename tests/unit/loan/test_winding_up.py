"""A teardown gives the nodes back whatever its flags say, and deletes only what they agree on."""

import json
import sys
from types import SimpleNamespace

import pytest
from cli import lab_trial
from invoke import Context

from sublet import trial as trials
from sublet.checkpoint import contents, work
from sublet.playing import runner, session
from sublet.tasks import checkpoint as checkpoint_tasks
from sublet.tasks import trial as tasks
from sublet_node.findings import Refusal


class Site:
    """Stands in for a session. Its one node was lent for trial one, and also has the weights of two."""

    on_lab = lab_is_down = False

    def __init__(self, folder):
        self.trials = {name: lab_trial(folder, name, model={"source": f"org/{name}"}) for name in ("one", "two")}
        self.copies = [self._copy(name, path) for name, path in self.trials.items()]
        self.loan = {"id": "1", "trial": "one", "trial_file": str(self.trials["one"])}
        self.host, self.earlier = {"archive": None}, []
        self.is_open, self.purged, self.audit = True, False, {"loan": "1", "compared": True, "differences": []}

    def _copy(self, name, path):
        keys, rest = [contents.key(trials.load(path).model)], {"manifest": None, "in_use": None, "whole": True}
        return {"name": name, "path": f"/store/{name}", "place": "store", "keys": keys, **rest}

    def play(self, playbook, purge_store=False, weights="keep", checkpoint_name="", **_):
        last = self.loan and {"id": "1", "weights": "one"}
        held = {"copies": self.copies, "transfer": None, "loan": self.loan, "last_loan": last, "earlier": self.earlier}
        results = {"sublet_host": self.host, "sublet_holdings": held, "sublet_audit": self.audit}
        results |= {"sublet_undo": {"loan": None}, "sublet_facts": {"loan": None}}
        changed = playbook == "teardown" and self.is_open
        self.is_open &= not changed
        self.purged |= purge_store
        if weights != "keep":
            chosen = work.putting_away("delete", checkpoint_name, "", {"a": self.host}, {"a": held})
            self.copies = [each for each in self.copies if each["name"] != chosen["name"]]
            results["sublet_choose"] = {"work": chosen}
        run = runner.Run({"a": results}, [])
        run.changed = changed
        return run

    def weights(self):
        return [each["name"] for each in self.copies]


@pytest.fixture
def site(tmp_path, monkeypatch):
    made = Site(tmp_path)
    monkeypatch.setattr(session, "Session", lambda _: made)
    monkeypatch.setattr(runner, "heeded_signals", list)
    return made


def status(task, **flags):
    try:
        task(Context(), **flags)
    except SystemExit as ending:
        return ending.code
    return 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"trial": "two", "weights": "delete"}, "the last loan was for one"),
        ({"trial": "two", "weights": "archive"}, "No node has an archive"),
        ({"trial": "two"}, "--trial names two"),
        ({"trial": "tow", "weights": "delete"}, "There is no trial"),
        ({"trial": "", "weights": "delete"}, "There is no trial"),
        ({"weights": "delte"}, "--weights is 'delte'"),
        ({"weights": ""}, "--weights is ''"),
        ({"weights": "archive"}, "No node has an archive"),
    ],
)
@pytest.mark.parametrize("is_open", [True, False])
def test_a_mistake_gives_the_nodes_back_and_deletes_nothing(site, capsys, flags, words, is_open):
    site.is_open = is_open
    flags = {flag: str(site.trials.get(value, value)) for flag, value in flags.items()}
    assert status(tasks.teardown, purge=True, yes=True, json=True, **flags) == (1 if is_open else 2)
    assert (site.is_open, site.purged, site.weights()) == (False, False, ["one", "two"])
    [finding] = json.loads(capsys.readouterr().out)["findings"]
    assert words in finding["message"]


def test_another_trial_is_only_mentioned_when_nothing_is_to_be_deleted(site, capsys):
    assert (status(tasks.teardown, trial=str(site.trials["two"])), site.is_open) == (0, False)
    assert "the last loan was for one" in capsys.readouterr().err


def test_the_default_archiving_heeds_the_trial_too(site):
    site.host["archive"] = "/archive"
    assert (status(tasks.teardown, trial=str(site.trials["two"])), site.weights()) == (1, ["one", "two"])


def test_a_trial_that_has_been_given_another_model_names_neither(site, tmp_path):
    edited = lab_trial(tmp_path, "one", model={"source": "org/two"})
    assert (status(tasks.teardown, trial=str(edited), weights="delete"), site.weights()) == (1, ["one", "two"])


def test_nodes_that_were_never_lent_served_no_trial(site, capsys):
    site.loan, site.is_open = None, False
    assert status(tasks.teardown, trial=str(site.trials["two"]), weights="delete") == 2
    assert "never been lent" in capsys.readouterr().err


@pytest.mark.parametrize("trial", ["none", "its own", "its own, removed", "another of that model"])
def test_flags_that_agree_delete_the_loans_weights(site, tmp_path, trial):
    path = lab_trial(tmp_path, "twin", model={"source": "org/one"}) if "another" in trial else site.trials["one"]
    if "removed" in trial:
        path.unlink()
    for _ in range(1 if "another" in trial else 2):
        assert status(tasks.teardown, trial=None if trial == "none" else str(path), weights="delete", purge=True) == 0
        assert (site.purged, site.weights()) == (True, ["two"])


@pytest.mark.parametrize(("yes", "typed", "left"), [(False, "n", 2), (False, "y", 1), (True, "n", 1)])
def test_a_terminal_is_asked_unless_yes_has_answered(site, monkeypatch, capsys, yes, typed, left):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True, readline=lambda: typed))
    assert (status(tasks.teardown, weights="delete", yes=yes), len(site.weights())) == (left - 1, left)
    assert ("delete a:/store/one" in capsys.readouterr().err) is not yes


@pytest.fixture
def switched(site):
    """The loan was for two before it was for one."""
    site.earlier = [{"trial": "two", "trial_file": str(site.trials["two"]), "weights": "two"}]
    return site


def test_after_a_switch_only_the_last_trials_weights_go_and_the_others_are_named(switched, capsys):
    assert (status(tasks.teardown, weights="delete"), switched.weights()) == (0, ["two"])
    assert "two, of the earlier trial two, stays" in capsys.readouterr().out


@pytest.mark.parametrize("is_removed", [False, True])
def test_an_earlier_trial_of_the_loan_names_its_own_weights_alone(switched, monkeypatch, capsys, is_removed):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True, readline=lambda: "y"))
    if is_removed:
        switched.trials["two"].unlink()
    flags = {"trial": str(switched.trials["two"]), "weights": "delete", "purge": True, "json": True}
    assert (status(tasks.teardown, **flags), switched.weights(), switched.purged) == (0, ["one"], True)
    said = capsys.readouterr()
    assert ("delete a:/store/two" in said.err, "/store/one" in said.err, "named_" in said.out) == (True, False, False)
    assert (status(tasks.teardown, **flags), switched.weights()) == (2, ["one"])


def test_a_trial_that_was_never_in_the_loan_is_told_of_those_that_were(switched, tmp_path, capsys):
    third = lab_trial(tmp_path, "three", model={"source": "org/three"})
    assert (status(tasks.teardown, trial=str(third), weights="delete"), switched.weights()) == (1, ["one", "two"])
    assert "the last loan was for one, after two, and served one" in capsys.readouterr().err


def test_nodes_that_were_last_in_different_loans_name_no_weights():
    held = {
        "a": {"copies": [], "loan": {"id": "1"}, "last_loan": {"id": "1", "weights": "one"}},
        "b": {"copies": [], "loan": {"id": "2"}, "last_loan": None},
    }
    with pytest.raises(Refusal, match="1 served one; 2 served none"):
        work.putting_away("delete", "", "", {}, held)


def test_an_empty_trial_is_not_the_default_one(site):
    assert (status(checkpoint_tasks.delete, trial="", yes=True), site.weights()) == (2, ["one", "two"])


def test_an_audit_whose_result_is_lost_is_a_failure(site, capsys):
    site.audit = {}
    assert status(tasks.audit) == 1
    assert "a: The audit's result did not arrive" in capsys.readouterr().err
