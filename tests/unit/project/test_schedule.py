"""The parts, the lanes and the crash matrix's slice, as pytest itself collects them."""

import json
import re
from collections import Counter

import pytest
import schedule
import yaml
from cli import ROOT, run

# One process collects again and again, since importing the tests takes most of the time.
COLLECT = """
import json, os, sys, pytest

class Listener:
    def pytest_collection_finish(self, session):
        import schedule
        seconds = schedule.seconds(session.items)
        found = {each.nodeid: [schedule.lane_of(each), seconds[each.nodeid]] for each in session.items}
        print("\\nfound", json.dumps(found))

for seed, *words in json.loads(sys.argv[1]):
    os.environ["SUBLET_TEST_SEED"] = seed
    assert pytest.main(["--collect-only", "-qq", "-p", "no:cacheprovider", *words], plugins=[Listener()]) == 0
"""
SOME = ("tests/lab", "tests/unit/project/test_schedule.py")
COSTS = {f"case-{number}": 30 + 5 * number for number in range(40)}


def collect(*runs):
    """Each run is a seed and pytest's arguments. Gives each run's tests, with their lanes and seconds."""
    said = run("python", "-c", COLLECT, json.dumps(runs), SUBLET_TEST_SLICE="400", SUBLET_TEST_RECORD="").stdout
    return [json.loads(each) for each in re.findall(r"^found (.*)", said, re.M)], said


@pytest.fixture(scope="module")
def collected():
    (everything, *parts), _ = collect(["0", *SOME], *(["0", *SOME, "--part", name] for name in schedule.PARTS))
    return everything, dict(zip(schedule.PARTS, parts, strict=True))


def test_every_test_is_in_exactly_one_part(collected):
    everything, parts = collected
    assert sorted(id for tests in parts.values() for id in tests) == sorted(everything)


def test_by_the_recorded_durations_each_part_fits_in_an_hour(collected):
    for name, tests in collected[1].items():
        lanes = Counter()
        for lane, seconds in tests.values():
            lanes[lane] += seconds
        assert max(lanes["a"], lanes["b"]) + lanes["fleet"] + lanes["last"] < 3600, f"Split the part {name}."


def test_every_lab_test_has_a_lane_that_the_script_runs(collected):
    lanes = {lane for id, (lane, _) in collected[0].items() if id.startswith("tests/lab/")}
    assert lanes == set(schedule.LANES) == set(re.findall(r"check lane (\w+)", (ROOT / "scripts/test").read_text()))
    assert not set.intersection(*schedule.SIDE_BY_SIDE.values())


def test_the_nightly_run_has_every_part():
    workflow = yaml.safe_load((ROOT / ".github/workflows/test.yml").read_text())
    assert workflow["jobs"]["full"]["strategy"]["matrix"]["part"] == list(schedule.PARTS)


def test_a_seed_gives_one_slice_of_the_matrix_and_says_so():
    (first, again, other), said = collect(*([seed, "tests/lab/ledger", "-m", "not full"] for seed in ("7", "7", "8")))
    assert len(first) > 1
    assert set(first) == set(again) != set(other)
    assert re.findall(r"SUBLET_TEST_SEED=(\w+)", said) == ["7", "7", "8"]


def test_the_seed_is_the_commit(monkeypatch):
    monkeypatch.delenv("SUBLET_TEST_SEED", raising=False)
    assert schedule.seed() == run("git", "rev-parse", "HEAD").stdout[:12]


def test_a_slice_keeps_to_its_time_and_every_case_gets_a_turn_even_one_that_is_longer():
    slices = [schedule.slice_of(COSTS, seed, 120) for seed in range(400)]
    assert all(len(each) == 1 or sum(map(COSTS.get, each)) <= 120 for each in slices)
    assert max(map(len, slices)) == 3
    assert {id for each in slices for id in each} == set(COSTS)
