"""A unit that dies as it starts, and what a node's system must know of our units."""

import json
import re
import shutil
import socket
import subprocess
import sys

import jinja2
import pytest
import yaml
from cli import ROOT
from transfers import free_port

from sublet_node import layout, system
from sublet_node.serving import startup

UNIT, LONG = layout.RAY_UNIT, 600


@pytest.fixture
def listening():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


def test_the_wait_ends_when_it_listens_dies_or_has_no_head(monkeypatch, listening):
    closed, states = f"127.0.0.1:{free_port()}", [True] * 5 + [False]
    monkeypatch.setattr(system, "is_running", lambda _: states.pop(0))
    assert startup.watch(UNIT, listening, LONG) == "listening"
    assert startup.watch(UNIT, closed, LONG, needs=closed) == "alone"
    assert startup.watch(UNIT, closed, 0, needs=listening) == "slow"
    assert startup.watch(UNIT, closed, LONG, needs=listening) == "dead"


@pytest.mark.parametrize(
    ("logged", "quoted"),
    [
        ("Traceback\nRuntimeError: Version mismatch\nbye", "RuntimeError: Version mismatch"),
        ("raylet [exit code=1]\nRemaining processes will be killed.", "raylet [exit code=1]"),
        ("", "exit status was 209"),
    ],
)
def test_its_last_words_are_its_own(tmp_path, monkeypatch, logged, quoted):
    monkeypatch.setattr(system, "unit", lambda *_: {"ExecMainStatus": "209"})
    (log := tmp_path / "log").write_text(f"OSError: old\n{layout.START_MARK}\n{logged}\n{layout.STOP_MARK}\nOSError: x")
    assert quoted in startup.last_words(UNIT, str(log))


@pytest.mark.parametrize(
    ("logged", "result", "fix"),
    [
        ("Traceback\nRuntimeError: Version mismatch: the cluster was started with", "exit-code", "trial.runtime"),
        ("Check failed: server_ Failed to start the grpc server.\na\nb\nc\nd", "exit-code", "sublet_ray_port"),
        ("", "oom-kill", "for want of RAM"),
        ("WARNING Address already in use\nKeyError: 'x'", "exit-code", None),
    ],
)
def test_rays_death_gets_the_fix_that_suits_it(tmp_path, monkeypatch, logged, result, fix):
    monkeypatch.setattr(system, "unit", lambda *_: {"Result": result})
    (log := tmp_path / "log").write_text(logged)
    causes = yaml.safe_load((ROOT / "roles/ray_cluster/vars/main.yml").read_text())["__ray_cluster_causes"]
    words, given = startup.diagnosed(UNIT, str(log), causes)
    assert fix in given if fix else (words, given) == ("KeyError: 'x'", "")


def test_the_log_ends_with_them_however_much_is_copied_after(tmp_path):
    lines = ["earlier", layout.START_MARK, "one", "the cause", layout.STOP_MARK, *["noise"] * 800]
    (log := tmp_path / "log").write_text("\n".join(lines) + "\n")
    [line] = re.findall(r"ExecStopPost=-\+(.*)", (ROOT / "roles/sublet/templates/unit.service.j2").read_text())
    marks = {"start_mark": layout.START_MARK, "stop_mark": layout.STOP_MARK}
    command = jinja2.Template(line).render({"__sublet_service": {"log": log}, "sublet_host": {"layout": marks}})
    assert subprocess.check_output(command, shell=True, text=True) == "one\nthe cause\n"


def test_the_head_does_not_wait_for_a_node_that_has_died(tmp_path):
    (tmp_path / "ray.py").write_text(f"import time\ndef init(**_): time.sleep({LONG})")
    request = {"members": {"b": {"address": "127.0.0.1"}}, "within": LONG, "port": free_port()}
    argv = [sys.executable, ROOT / "roles/ray_cluster/files/members.py", json.dumps(request)]
    found = subprocess.check_output(argv, env={"PYTHONPATH": str(tmp_path)}, timeout=60)
    assert list(json.loads(found)["differences"]) == ["b"]


@pytest.mark.skipif(not shutil.which("perl"), reason="needrestart's settings are Perl")
def test_needrestart_is_told_to_skip_our_units_and_keeps_the_owners_list():
    ours = [value for name, value in vars(layout).items() if name.endswith("_UNIT")]
    program = """our %nrconf = (blacklist_rc => [qr(^theirs)]); do shift or die;
        for my $unit (@ARGV) { print "$unit\n" unless grep { $unit =~ $_ } @{$nrconf{blacklist_rc}} }"""
    argv = ["perl", "-e", program, ROOT / "roles/ray_cluster/files/needrestart.conf", *ours, "theirs", "ssh.service"]
    assert subprocess.check_output(argv, text=True) == "ssh.service\n"


@pytest.mark.parametrize("tasks", ["ray_cluster/tasks/settle.yml", "telemetry/tasks/main.yml"])
def test_what_systemd_appends_to_is_labelled_as_a_log(tasks):
    listed = yaml.safe_load((ROOT / "roles" / tasks).read_text())
    made = [inner.get("ansible.builtin.file") for each in listed for inner in each.get("block", [each])]
    assert [each["setype"] for each in made if each] == ["var_log_t"]
