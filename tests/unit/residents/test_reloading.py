"""A daemon-reload costs some Docker containers their GPUs. Docker is a script here: no such container has been run."""

import json

import pytest
from stand_ins import ids, pause, take

from sublet_node.ledger import undo
from sublet_node.residents import containers, quiet, reloading

BY_HOOK = {"DeviceRequests": [{"Driver": "", "Count": -1, "Capabilities": [["gpu"]]}]}
STT = {"name": "stt"}


@pytest.fixture
def docker(program, monkeypatch):
    monkeypatch.setattr(containers, "in_use", lambda: ["docker"])

    def install(host=BY_HOOK, driver="systemd", env=()):
        state = {"Status": "running", "StartedAt": ""}
        shown = json.dumps([{"Name": "/ollama", "State": state, "HostConfig": host, "Config": {"Env": list(env)}}])
        program("docker", f"case $1 in ps) echo ollama;; info) echo {driver};; *) echo '{shown}';; esac")

    return install


@pytest.mark.parametrize(
    ("settings", "is_harmed"),
    [
        ({}, True),
        ({"host": {"Runtime": "nvidia"}, "env": ["NVIDIA_VISIBLE_DEVICES=all"]}, True),
        ({"host": {"Runtime": "nvidia"}}, False),
        ({"driver": "cgroupfs"}, False),
        ({"host": {"DeviceRequests": [{"Driver": "cdi", "DeviceIDs": ["nvidia.com/gpu=0"]}]}}, False),
        ({"host": {**BY_HOOK, "Devices": [{"PathOnHost": "/dev/nvidia0"}]}}, False),
    ],
)
def test_only_gpus_that_came_by_the_hook_under_systemd_are_lost(docker, settings, is_harmed):
    docker(**settings)
    assert reloading.harms() == ["ollama"] * is_harmed


@pytest.mark.parametrize("is_resident", [False, True])
def test_one_that_stays_up_is_found_beforehand(docker, systemd, is_resident):
    docker()
    systemd.add("stt.service")
    declared = [STT, *[{"name": "ollama", "container": "ollama"}] * is_resident]
    assert ids(quiet.harm_of_reloading(declared, quiet.plan(declared))) == ["reload-revokes-gpus"] * (not is_resident)


def test_the_drop_ins_are_forgotten_before_any_resident_starts(loan, systemd):
    systemd.add("stt.service")
    pause(STT)
    systemd.calls.clear()
    undo.undo(["stop", "files", "residents", "cleanup"])
    assert [call[1] for call in systemd.calls if call[1] in ("daemon-reload", "start")] == ["daemon-reload", "start"]


def test_no_reload_follows_the_residents_start_while_any_container_runs(docker, systemd):
    docker(host={})
    systemd.add("stt.service")
    take()
    pause(STT)
    systemd.calls.clear()
    assert undo.undo().released
    assert [call[1] for call in systemd.calls if call[1] in ("daemon-reload", "start")] == ["daemon-reload", "start"]


def test_taking_and_giving_back_reload_nothing_while_such_a_container_runs(docker, systemd):
    docker()
    systemd.add("stt.service")
    take()
    assert all("--no-reload" in call for call in systemd.calls if call[1] in ("enable", "daemon-reload"))
    pause(STT)
    systemd.calls.clear()
    assert (undo.undo().released, systemd.state("stt.service")) == (True, "active")
    assert ["systemctl", "daemon-reload"] not in systemd.calls
