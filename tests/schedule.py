"""Which tests run, beside which others, and how long each takes. tests/conftest.py applies it; see docs/testing.md."""

import fcntl
import hashlib
import json
import os
import re
import subprocess
import time
from collections import Counter
from pathlib import Path
from statistics import mean

import pytest

DURATIONS = Path(__file__).with_name("durations.json")
# These two lanes share no node, and run side by side, after "fleet" and before "last".
SIDE_BY_SIDE = {"a": {"node-a", "node-c"}, "b": {"node-b"}}
LANES = ("fleet", *SIDE_BY_SIDE, "last")
# Guesses, for a lab test of which no case has been timed.
UNTIMED_SECONDS = {"a": 50, "b": 50, "fleet": 110, "last": 30}
SLICE_SECONDS = 120


def nodes_of(item):
    """The nodes that a lab test may change, or None for all of them."""
    return set(marker.args) if (marker := item.get_closest_marker("on")) else None


def lane_of(item):
    if not item.get_closest_marker("lab"):
        return None
    if item.get_closest_marker("late") or item.get_closest_marker("last"):
        return "last"
    nodes = nodes_of(item)
    return next((lane for lane, its in SIDE_BY_SIDE.items() if nodes is not None and nodes <= its), "fleet")


# A test belongs to the first part whose pattern matches the start of its lane and its id.
PARTS = {
    "unit": r"None ",
    "crashes-fleet": r"fleet tests/lab/ledger/",
    "crashes-node": r"\w+ tests/lab/ledger/",
    "fleets": r"\w+ tests/lab/residents/test_fleets",
    "launch": r"\w+ tests/lab/(launch|engines)/",
    "loan": r"\w+ tests/lab/(loan|lease|released)/",
    "trial": r"\w+ tests/lab/trial/",
    "project": r"\w+ tests/lab/(project|playing)/",
    "serving": r"\w+ tests/lab/(serving|sweep|quality)/",
    "owner": r"\w+ tests/lab/owner/",
    "rest": r"",
}


def part_of(item):
    return next(name for name, pattern in PARTS.items() if re.match(pattern, f"{lane_of(item)} {item.nodeid}"))


def seconds(items):
    """Each test's recorded time, or else the mean of its other cases' in the same lane."""
    recorded = json.loads(DURATIONS.read_text())
    cases = {}
    for item in items:
        cases.setdefault((item.nodeid.partition("[")[0], lane_of(item)), []).append(item.nodeid)
    found = {}
    for (_, lane), ids in cases.items():
        usual = mean([recorded[id] for id in ids if id in recorded] or [UNTIMED_SECONDS[lane]]) if lane else 0
        found |= {id: recorded.get(id, usual) for id in ids}
    return found


def seed():
    if given := os.environ.get("SUBLET_TEST_SEED"):
        return given
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=DURATIONS.parent, capture_output=True, text=True)
    return head.stdout[:12] or "no-commit"


def slice_of(costs, seed, budget):
    """Shuffles the cases and takes those that fit. The first is taken whatever it costs, so that each has a chance."""
    chosen = []
    for id in sorted(costs, key=lambda id: hashlib.sha256(f"{seed} {id}".encode()).digest()):
        if not chosen or costs[id] <= budget:
            chosen.append(id)
            budget -= costs[id]
    return chosen


class Recorder:
    """Times the tests that pass, without what the session sets up for all of them, such as the lab."""

    def __init__(self):
        self.spent, self.passed, self.shared = Counter(), set(), 0

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef):
        began = time.monotonic()
        try:
            return (yield)
        finally:
            self.shared += (time.monotonic() - began) * (fixturedef.scope == "session")

    def pytest_runtest_logreport(self, report):
        self.spent[report.nodeid] += report.duration - self.shared
        self.shared = 0
        if report.when == "call" and report.passed:
            self.passed.add(report.nodeid)

    def pytest_sessionfinish(self):
        with DURATIONS.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # The lanes finish when they like.
            known = json.load(file) | {id: round(self.spent[id]) for id in self.passed}
            kept = {id: each for id, each in known.items() if each > 1 or id.startswith("tests/lab/")}
            file.seek(0)
            file.truncate()
            print(json.dumps(kept, indent=0, sort_keys=True), file=file)
