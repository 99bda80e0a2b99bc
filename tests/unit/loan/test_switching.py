"""A loan outlives a trial: who may switch it, and what the node keeps of the trial before."""

import json
import sys
from pathlib import Path

import launched
import pytest
from cli import lab_trial
from patch_sources import NEEDED, PATCH, install
from stand_ins import LOAN, events, record, refused, take
from unit.launch.test_fleet import LOAN as HELD
from unit.launch.test_fleet import fleet, node, where

from sublet.launch import context
from sublet_node import layout, system
from sublet_node.lease import trials
from sublet_node.ledger import ledger
from sublet_node.serving import patching
from sublet_node.weights import holdings

FIRST = {"trial": "demo", "trial_file": "/trials/demo.yml", "engine": "vllm"}


@pytest.mark.parametrize(
    ("name", "operator", "engine", "held"),
    [
        ("other", "ada@desk", "vllm", False),
        ("other", "ada@desk", "sglang-kt", False),
        ("other", "grace@lab", "vllm", True),
        ("other", "grace@lab", "sglang-kt", True),
        ("demo", "grace@lab", "sglang-kt", True),
        ("demo", "grace@lab", "vllm", False),
    ],
)
@pytest.mark.parametrize("server", ["active", "inactive"])
def test_only_its_operator_brings_another_trial_into_a_loan(name, operator, engine, held, server):
    nodes = fleet(node("a", loan=HELD, server=server, endpoint={"settings": "abc"}))
    assert where(nodes.loan_findings(name, operator, "abc", engine)) == [("loan-held", "a")] * held


@pytest.mark.parametrize(
    ("file", "operator", "switches"),
    [("/trials/demo.yml", "ada@desk", False), ("/b/demo.yml", "ada@desk", True), ("/b/demo.yml", "grace@lab", False)],
)
def test_a_trial_is_known_by_its_file(file, operator, switches):
    assert fleet(node("a"), node("b", loan=HELD | FIRST)).switches_to(Path(file), operator) is switches


@pytest.mark.usefixtures("systemd", "clock")
@pytest.mark.parametrize(
    ("other", "said"),
    [
        ({"trial": "fallback", "trial_file": "/fallback.yml", "engine": "sglang-kt"}, "demo to trial fallback"),
        ({"trial": "small", "trial_file": "/small.yml"}, "demo to trial small"),
        ({"trial_file": "/winner/demo.yml"}, "/trials/demo.yml to trial /winner/demo.yml"),
    ],
)
def test_a_switch_renames_the_loan_and_keeps_its_deadline(other, said):
    take(**FIRST)
    before = ledger.read().loan
    assert (take(seconds=5, **FIRST | other), take(seconds=5, **FIRST | other)) == (True, False)
    assert ledger.read().loan == before | other
    assert events()[-1] == f"switched from trial {said}"


@pytest.mark.usefixtures("systemd", "clock")
def test_another_operators_copy_of_the_trial_does_not_rename_the_loan():
    take(**FIRST)
    assert take(**FIRST | {"trial_file": "/home/grace/demo.yml", "operator": "grace@lab"}) is False
    assert ledger.read().loan.items() >= FIRST.items()


def test_a_step_after_the_lease_does_not_switch(tmp_path, monkeypatch):
    monkeypatch.setattr(context, "operator", lambda: launched.LOAN["operator"])
    first, other = lab_trial(tmp_path, "first"), lab_trial(tmp_path, "other")
    nodes = launched.prepared(first)
    with refused("step-missing", "The loan is for trial first, not other", f"trial.bringup --trial {other}"):
        launched.given(other, nodes, "node-a", needs=["lease"])
    assert launched.given(other, nodes, "node-a")["loan"]["id"] == launched.LOAN["id"]
    assert context.choose_trial("", nodes) == first


def settings(name, weights=None, gpus=(0,)):
    checkpoint = weights and {"folder": weights, "path": f"/store/{weights}"}
    about = {"name": name, "file": f"/{name}.yml", "trial": {"serve": name}, "gpus": list(gpus)}
    return {"format": 1, **about, "checkpoint": checkpoint}


@pytest.fixture
def logs(loan):
    Path(layout.RUN).mkdir(parents=True)
    Path(layout.LOGS, LOAN).mkdir(parents=True)
    return Path(layout.LOGS, LOAN)


def test_each_trials_settings_and_scripts_are_kept(logs):
    names = [f"t{number}" for number in range(12)]
    for name in names:
        assert trials.keep(LOAN, settings(name), dry_run=True)
        assert (trials.keep(LOAN, settings(name)), trials.keep(LOAN, settings(name))) == (True, False)
        Path(layout.RUN, "env.sh").write_text(name)
    assert json.loads((logs / "settings.json").read_text()) == settings("t11")
    assert trials.earlier(LOAN) == list(map(settings, names[:-1]))
    assert (logs / "trial-2.env.sh").read_text() == "t1"


def test_weights_that_are_staged_later_make_no_second_trial(logs):
    trials.keep(LOAN, settings("first"))
    trials.keep(LOAN, settings("first", "one"))
    assert (trials.earlier(LOAN), trials.latest(LOAN)) == ([], settings("first", "one"))


def test_the_weights_in_use_are_the_latest_trials(logs, monkeypatch):
    monkeypatch.setattr(holdings.job, "running", lambda: None)

    def in_use():
        return [name for name in ("one", "two") if holdings.use_of(f"/store/{name}")]

    trials.keep(LOAN, settings("first", "one"))
    assert in_use() == ["one"]
    trials.keep(LOAN, settings("second", "two"))
    assert in_use() == ["two"]
    found = holdings.survey("/store", None)
    assert found["last_loan"]["weights"] == "two"
    assert found["earlier"] == [{"trial": "first", "trial_file": "/first.yml", "weights": "one"}]
    trials.keep(LOAN, settings("on other nodes", gpus=()))
    assert in_use() == []


@pytest.mark.parametrize("method", ["file", "hook"])
def test_a_patch_is_unwanted_by_a_trial_without_it_or_with_another_runtime(logs, tmp_path, monkeypatch, method):
    monkeypatch.setattr(system, "as_user", lambda _: {})
    tag = sys.implementation.cache_tag
    first, second = ({"folders": {"vllm": str(tmp_path / name / "vllm")}, "cache_tag": tag} for name in "ab")
    made, _ = (str(install(tmp_path / name, NEEDED)) for name in "ab")
    if method == "file":
        entries = patching.plan(PATCH, first["folders"]["vllm"], tag, "sublet")["entries"]
        record(*entries, step="patch")
        patching.apply(PATCH, entries)
    else:
        monkeypatch.setattr(patching.access, "allows", lambda _user, _how, path, _folder: path != made)
        Path(layout.HOOK).mkdir()
        Path(layout.HOOK, f"{PATCH['name']}.json").touch()
    unwanted = [made if method == "file" else PATCH["name"]]
    assert patching.unwanted([PATCH], first, "sublet") == []
    assert patching.unwanted([PATCH], second, "sublet") == unwanted
    assert patching.unwanted([], {}, "sublet") == unwanted
