"""Where the lab cannot run, it says why and what to do instead."""

from types import SimpleNamespace

import pytest
from stand_ins import refused

from sublet import lab


@pytest.fixture
def host(monkeypatch, sandbox, program):
    def pretend(platform="linux", machine="x86_64", uid=1000, sudo="exit 0", tools=tuple(lab.TOOLS)):
        monkeypatch.setattr(lab, "sys", SimpleNamespace(platform=platform, stdin=None))
        monkeypatch.setattr(lab.os, "uname", lambda: SimpleNamespace(machine=machine))
        monkeypatch.setattr(lab.os, "geteuid", lambda: uid)
        monkeypatch.setattr(lab, "SEARCH_PATH", str(sandbox / "bin"))
        monkeypatch.setenv("PATH", str(sandbox / "bin"))
        for tool in tools:
            program(tool, "exit 1")
        if sudo:
            program("sudo", sudo)

    return pretend


@pytest.mark.parametrize(
    ("traits", "reason"),
    [
        ({"platform": "darwin"}, "needs Linux namespaces, and this is darwin"),
        ({"machine": "aarch64"}, "this is aarch64"),
        ({"sudo": None}, "this user has no sudo"),
        ({"sudo": "exit 1"}, "this user has no sudo"),
        ({"uid": 0, "sudo": None, "tools": ["socat", "ip"]}, "apt-get install systemd-container mmdebstrap"),
    ],
    ids=["macos", "arm", "no-sudo", "sudo-refuses", "tools-missing"],
)
def test_unfit_host_is_pointed_to_real_machines(host, traits, reason):
    host(**traits)
    with refused("lab-unavailable", reason, "site.init", "docs/first-trial.md"):
        lab.check_host()


def test_sudo_is_enough_and_never_prompts_off_a_terminal(host, tmp_path):
    host(sudo=f'echo "$@" > {tmp_path}/asked')
    lab.check_host()
    assert (tmp_path / "asked").read_text() == "--non-interactive true\n"


def test_unknown_node_is_bad_input():
    with refused("bad-argument", "node-a, node-b, node-c"):
        lab.ssh_command("node-d", "true")
