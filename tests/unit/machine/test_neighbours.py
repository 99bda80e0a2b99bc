import pytest
from unit.machine.test_discovery import running  # noqa: F401

from sublet_node.machine import gpus, neighbours

HOST = {"gpus": [0], "residents": [{"name": "stt"}]}


@pytest.fixture
def on_gpu(running, monkeypatch):  # noqa: F811
    def findings(*cgroups, mib=20000, unlisted=500, host=HOST):
        running(*cgroups)
        for process in gpus.processes():
            process["mib"] = mib
        free = 100_000 - unlisted - (mib or 0) * len(cgroups)
        monkeypatch.setattr(gpus, "listing", lambda: {0: {"total_mib": 100_000, "free_mib": free, "unified": False}})
        return [(finding.message, is_sure) for finding, is_sure in neighbours.on_gpus(host, 0.9, [])]

    return findings


def test_residents_and_our_own_workers_are_no_obstacle(on_gpu):
    assert on_gpu("/system.slice/stt.service", "/system.slice/sublet-ray.service") == []


@pytest.mark.parametrize(("mib", "is_sure"), [(20000, True), (300, False), (None, False)])
def test_an_undeclared_service_stops_the_trial_only_if_it_is_sure_to_be_in_the_way(on_gpu, mib, is_sure):
    [(message, sure)] = on_gpu("/system.slice/stt.service", "/system.slice/other.service", mib=mib)
    assert (sure, "pid 101" in message, "in other.service" in message) == (is_sure, True, True)


def test_a_stop_command_may_end_any_process(on_gpu):
    host = {"gpus": [0], "residents": [{"name": "script", "stop": "x", "start": "y"}]}
    assert [sure for _, sure in on_gpu("/user.slice/user-0.slice/session-1.scope", host=host)] == [False]


def test_memory_that_no_process_accounts_for_is_a_warning(on_gpu):
    [(message, sure)] = on_gpu(unlisted=12000)
    assert (message.startswith("12000 MiB of GPU 0"), sure) == (True, False)
