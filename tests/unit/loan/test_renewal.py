import os
import subprocess
import threading
from pathlib import Path

import pytest

from sublet.launch import context
from sublet.launch.fleet import Fleet, Node
from sublet.loan import renewal
from sublet.playing import runner
from sublet_node.findings import Finding

BRINGUP = {"id": "abc"}


def fleet(claim=None, fuses=(600,)):
    return Fleet({n: Node(n, {"is_head": n == 0, "fuse": fuse}, {"claim": claim}) for n, fuse in enumerate(fuses)})


@pytest.mark.parametrize(
    ("ours", "alive", "replaces"), [(True, False, "earlier"), (True, True, None), (False, False, None)]
)
def test_only_our_own_dead_bringup_is_replaced(ours, alive, replaces):
    with subprocess.Popen(["sh", "-c", "exit"]) as ended:
        pass
    earlier = {"id": "earlier", "operator": context.operator() if ours else "bo@elsewhere"}
    earlier["pid"] = os.getpid() if alive else ended.pid
    assert renewal.claim(fleet(earlier), "demo", fuse=True)["replaces"] == replaces


def test_each_bringup_has_its_own_claim():
    first, second = (renewal.claim(fleet(), "demo", fuse=False) for _ in range(2))
    assert (first["pid"], first["fuse"], first["replaces"]) == (os.getpid(), False, None)
    assert first["id"] != second["id"]


@pytest.mark.parametrize(
    ("fuses", "lease", "pause"), [([600], 86400, 60), ([600], None, 60), ([600, 40], 3600, 10), ([600], 5, 15)]
)
def test_nearest_deadline_outlasts_three_failed_renewals(fuses, lease, pause):
    assert renewal.pause_between(fleet(fuses=fuses), lease) == pause


@pytest.fixture
def renew_through(monkeypatch):
    """Renews until each outcome has been played, and one more renewal is under way."""

    def run(*outcomes):
        played, settled, waiting = [], threading.Event(), list(outcomes)

        def play(names, _inventory, _listener, _check, cancelled, **variables):
            played.append((names, variables))
            if not waiting:
                settled.set()
                while not cancelled():
                    threading.Event().wait(0.001)
                raise KeyboardInterrupt
            if isinstance(outcome := waiting.pop(0), Exception):
                raise outcome
            return runner.Run(findings=outcome)

        monkeypatch.setattr(runner, "play", play)
        monkeypatch.setattr(threading, "excepthook", lambda _: settled.set())
        with renewal.renewing(Path("inventory"), "1-demo", BRINGUP, 0):
            assert settled.wait(60)
        return played

    return run


def test_renewals_go_on_until_bringup_ends(renew_through):
    threads = threading.active_count()
    assert renew_through([], []) == [(["renew"], {"loan": "1-demo", "bringup": BRINGUP, "state": "renewed"})] * 3
    assert threading.active_count() == threads


def test_missed_node_is_named_and_tried_again(renew_through, capsys):
    assert len(renew_through([Finding("unreachable", "no route", "", "node-b")])) == 2
    assert "node-b: its deadline was not renewed: no route" in capsys.readouterr().err


def test_renewal_that_cannot_be_started_is_tried_again(renew_through):
    assert len(renew_through(OSError("Too many open files"))) == 2


def test_short_bringup_renews_nothing(monkeypatch):
    played = []
    monkeypatch.setattr(runner, "play", lambda *_, **variables: played.append(variables["state"]))
    with renewal.renewing(Path("inventory"), "1-demo", BRINGUP, 3600):
        pass
    renewal.drop_claim(Path("inventory"), "1-demo", BRINGUP)
    assert played == ["dropped"]
