"""The lab itself. These tests take it down, and so come last."""

import os
import shutil
from pathlib import Path

import pytest
from cli import ROOT, invoke, run

from sublet import lab

pytestmark = [pytest.mark.lab, pytest.mark.last]


def host_state():
    cgroups = sorted(Path("/sys/fs/cgroup").glob("**/sublet-lab-*"))
    links = sorted(link.name for link in Path("/sys/class/net").iterdir())
    return Path("/proc/self/mounts").read_text(), links, cgroups


def test_it_starts_as_the_reference_fleet_did_and_has_no_route_out(node):
    assert node.check_output("df --output=size -m /dev/shm | tail -n 1").strip() == "64"
    assert node.check_output("ip route show default") == ""


def test_no_unit_comes_or_goes_unasked_while_a_test_compares_the_node(node):
    assert node.check_output("systemctl list-units --plain --no-legend --state=active '*.timer' 'netavark-*'") == ""


def test_ssh_passes_on_output_and_exit_status():
    done = invoke("lab.ssh", "--node", "node-c", "--command", "id -un; echo 'a  b' >&2; exit 7", expect=7)
    assert (done.stdout, done.stderr) == ("root\n", "a  b\n")


def test_another_checkout_does_not_reach_this_lab(tmp_path):
    for name in ("src", "plugins", "inventory"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "tasks.py", tmp_path)
    asked = ("lab.ssh", "--node", "node-a", "--command", "true")
    assert "The lab is down" in invoke(*asked, cwd=tmp_path, PYTHONPATH=str(tmp_path / "src"), expect=1).stderr


def test_it_adds_only_a_cgroup_to_the_host_and_leaves_nothing():
    invoke("lab.down")
    mounts, links, cgroups = before = host_state()
    invoke("lab.up")
    assert host_state()[:2] == (mounts, links)
    [group] = set(host_state()[2]) - set(cgroups)
    processes = [pid for listed in group.glob("**/cgroup.procs") for pid in listed.read_text().split()]
    assert len(processes) > 20
    invoke("lab.down")
    assert host_state() == before
    states = [Path("/proc", pid, "stat") for pid in processes]
    assert {state.read_text().rpartition(")")[2].split()[0] for state in states if state.exists()} <= {"Z"}


def test_it_boots_where_cgroup_v2_is_the_only_hierarchy():
    only_v2 = "mount --make-rprivate / && umount -R /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup"
    invoke("lab.down")
    if os.geteuid() == 0 and Path("/sys/fs/cgroup/unified").exists():
        run("unshare", "--mount", "sh", "-c", f"{only_v2} && invoke lab.up")
    else:
        invoke("lab.up")
    assert run(*lab.ssh_command("node-a", "systemctl is-active stt")).stdout == "active\n"
    invoke("lab.down")
