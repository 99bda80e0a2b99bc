import os

import pytest
import schedule
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SLICE = pytest.StashKey[str]()


def pytest_addoption(parser):
    parser.addoption("--lane", choices=schedule.LANES, help="Only the lab tests of this lane.")
    parser.addoption("--part", choices=schedule.PARTS, help="Only the tests of this part.")


def pytest_configure(config):
    if os.environ.get("SUBLET_TEST_RECORD") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(schedule.Recorder())


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """The experts come first: torch cannot finish importing once Ansible has wrapped sys.intern."""
    report = yield
    if isinstance(collector, pytest.Directory) and report.passed:
        report.result.sort(key=lambda each: each.name != "experts")
    return report


@pytest.hookimpl(tryfirst=True)  # Before -m reads the marks.
def pytest_collection_modifyitems(config, items):
    matrix = [item for item in items if item.get_closest_marker("crash") and not item.get_closest_marker("full")]
    if matrix:
        seed, budget = schedule.seed(), int(os.environ.get("SUBLET_TEST_SLICE", schedule.SLICE_SECONDS))
        chosen = schedule.slice_of(schedule.seconds(matrix), seed, budget)
        for item in matrix:
            if item.nodeid not in chosen:
                item.add_marker("full")
        config.stash[SLICE] = f"SUBLET_TEST_SEED={seed} SUBLET_TEST_SLICE={budget}"

    for wanted, of in ((config.option.lane, schedule.lane_of), (config.option.part, schedule.part_of)):
        if wanted:
            config.hook.pytest_deselected(items=[item for item in items if of(item) != wanted])
            items[:] = [item for item in items if of(item) == wanted]
    items.sort(key=lambda item: [bool(item.get_closest_marker(name)) for name in ("last", "late")])


def pytest_report_collectionfinish(config, items):
    if "not full" in config.option.markexpr and (cases := [each for each in items if each.get_closest_marker("crash")]):
        return [f"From the crash matrix, by {config.stash[SLICE]}:", *(f"  {each.name}" for each in cases)]
    return []
