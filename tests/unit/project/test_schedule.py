"""The parts, the lanes and the crash matrix's slice, as pytest itself collects them."""

import json
import re
from collections import Counter

import pytest
import schedule
import yaml
from cli import ROOT, run

COLLECT = """
import json, sys, pytest

class Listener:
    def pytest_collection_finish(self, session):
        import schedule
        seconds = schedule.seconds(session.items)
        for item in session.items:
            marks = [each.name for each in item.iter_markers()]
            print("found", json.dumps([item.nodeid, schedule.lane_of(item), seconds[item.nodeid], marks]))

sys.exit(pytest.main(["--collect-only", "-qq", "-p", "no:cacheprovider", *sys.argv[1:]], plugins=[Listener()]))
"""
SOME = ("tests/lab", "tests/unit/project/test_schedule.py")
COSTS = {f"case-{number}": 30 + 5 * number for number in range(40)}


def collect(*words, **variables):
    said = run("python", "-c", COLLECT, *words, **variables).stdout
    return {id: rest for id, *rest in map(json.loads, re.findall(r"^found (.*)", said, re.M))}, said


@pytest.fixture(scope="module")
def everything():
    return collect(*SOME)[0]


def test_every_test_is_in_exactly_one_part_and_each_part_takes_under_an_hour(everything):
    parts = {name: collect(*SOME, "--part", name)[0] for name in schedule.PARTS}
    assert sorted(id for tests in parts.values() for id in tests) == sorted(everything)
    for name, tests in parts.items():
        lanes = Counter()
        for id in tests:
            lanes[everything[id][0]] += everything[id][1]
        assert max(lanes["a"], lanes["b"]) + lanes["fleet"] + lanes["last"] < 55 * 60, f"Split the part {name}."


def test_every_lab_test_has_a_lane_that_the_script_runs(everything):
    lanes = {lane for id, (lane, _, _) in everything.items() if id.startswith("tests/lab/")}
    assert lanes == set(schedule.LANES) == set(re.findall(r"check lane (\w+)", (ROOT / "scripts/test").read_text()))
    assert not set.intersection(*schedule.SIDE_BY_SIDE.values())


def test_the_nightly_run_has_every_part():
    workflow = yaml.safe_load((ROOT / ".github/workflows/test.yml").read_text())
    assert workflow["jobs"]["full"]["strategy"]["matrix"]["part"] == list(schedule.PARTS)


def test_a_seed_gives_one_slice_of_the_matrix_and_says_so():
    def sliced(seed):
        tests, said = collect("tests/lab/ledger", "-m", "not full", SUBLET_TEST_SEED=seed, SUBLET_TEST_SLICE="400")
        assert f"SUBLET_TEST_SEED={seed}" in said
        assert len(tests) > 1
        return set(tests)

    assert sliced("one") == sliced("one") != sliced("another")


def test_the_seed_is_the_commit(monkeypatch):
    monkeypatch.delenv("SUBLET_TEST_SEED", raising=False)
    assert schedule.seed() == run("git", "rev-parse", "HEAD").stdout[:12]


def test_a_slice_keeps_to_its_time_and_every_case_gets_a_turn_even_one_that_is_longer():
    slices = [schedule.slice_of(COSTS, seed, 120) for seed in range(400)]
    assert all(len(each) == 1 or sum(map(COSTS.get, each)) <= 120 for each in slices)
    assert max(map(len, slices)) == 3
    assert {id for each in slices for id in each} == set(COSTS)
