"""Script residents, as real processes of this test's own, under tests that tell the truth and tests that do not."""

import os
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from stand_ins import ids, pause, reboot, refused

from sublet_node import system
from sublet_node.lease import tick
from sublet_node.ledger import kinds, ledger, undo
from sublet_node.machine import processes
from sublet_node.residents import liveness, quiet, residents, scripts, traces

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PROGRAM = """
import os, pathlib, signal, sys, time
home = pathlib.Path(sys.argv[0]).parent
def say(what):
    with open(home / "log", "a") as log:
        print(what, os.getpid(), os.environ.get("LC_ALL"), file=log)
def leave(*_):
    while (home / "slow").exists():
        time.sleep(0.02)
    say("ended")
    os._exit(0)
signal.signal(signal.SIGTERM, leave)
(home / "it.pid").write_text(str(os.getpid()))
say("began")
time.sleep(120)
"""


class Daemon:
    def __init__(self, folder):
        self.folder, self.name = folder, f"{secrets.token_hex(6)}.py"
        (folder / self.name).write_text(PROGRAM)
        (folder / "log").touch()
        self.start_line = f"{sys.executable} -I {folder / self.name} > /dev/null 2>&1 &"

    def start(self):
        count = len(self.said("began"))
        subprocess.run(self.start_line, shell=True, check=True)
        wait_for(lambda: len(self.said("began")) > count)

    def declared(self, running, **more):
        line = running.format(name=self.name, pid_file=self.folder / "it.pid")
        stop = f"read pid < {self.folder}/it.pid; kill $pid"
        return {"name": "it", "start": self.start_line, "stop": stop, "running": line, "timeout": 20, **more}

    def said(self, what):
        return [line.split()[1:] for line in (self.folder / "log").read_text().splitlines() if line.startswith(what)]

    @property
    def living(self):
        return [int(pid) for pid, _ in self.said("began") if processes.read(int(pid))]


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def daemon(loan, launcher, systemd, tools, tmp_path):
    tools("pgrep", "ps", "grep", "cat", "true", "head")
    made = Daemon(tmp_path)
    yield made
    for pid in made.living:
        os.kill(pid, signal.SIGKILL)


TESTS = [
    "pgrep -f {name}",
    "pgrep -f {name} > /dev/null",
    "ps axww | grep {name}",
    "ps axww | grep -q {name}",
    "test -s {pid_file}",
    "kill -0 $(cat {pid_file})",
    "pgrep -f {name} || true",
    "pgrep -f {name} | head -1",
    "true",
]


@pytest.mark.parametrize("running", TESTS)
def test_it_comes_back_once_whatever_its_test_says(daemon, running):
    daemon.start()
    [old] = daemon.living
    pause(daemon.declared(running))
    assert (daemon.living, tick.tick(), len(daemon.said("ended"))) == ([], None, 1)
    outcome = undo.undo()
    wait_for(lambda: daemon.living)
    assert (outcome.findings, outcome.released, len(daemon.living), old in daemon.living) == ([], True, 1, False)
    assert daemon.said("began")[-1][1] == "None"  # not our LC_ALL


@pytest.mark.parametrize("running", TESTS)
def test_one_that_had_ended_is_not_started(daemon, running):
    daemon.start()
    os.kill(daemon.living[0], signal.SIGKILL)
    wait_for(lambda: not daemon.living)
    assert pause(daemon.declared(running)).stops == []
    assert (undo.undo().findings, len(daemon.said("began"))) == ([], 1)


def test_one_whose_status_script_always_succeeds_is_known_by_its_process(daemon, program):
    program("status", "exit 0")
    daemon.start()
    pause(daemon.declared("status"))
    assert (tick.tick(), undo.undo().findings) == (None, [])
    wait_for(lambda: len(daemon.said("began")) == 2)
    assert len(daemon.living) == 1


def test_an_onlooker_that_names_it_is_not_taken_for_it(daemon):
    with subprocess.Popen(["tail", "-f", daemon.folder / daemon.name], stdout=subprocess.DEVNULL) as onlooker:
        try:
            assert residents.health_of(daemon.declared("pgrep -f {name}"))["state"] == "stopped"
        finally:
            onlooker.kill()


def test_one_that_outlasts_its_time_is_not_taken_for_restored_and_is_started_once_it_has_ended(daemon, monkeypatch):
    monkeypatch.setattr(kinds, "START_SECONDS", 0)
    (daemon.folder / "slow").touch()
    daemon.start()
    with refused("task-failed", "it did not stop"):
        pause(daemon.declared("pgrep -f {name}", timeout=0.3))
    outcome = undo.undo()
    assert (ids(outcome.findings), outcome.released, len(daemon.said("began"))) == (["resident-unhealthy"], False, 1)
    (daemon.folder / "slow").unlink()
    wait_for(lambda: tick.tick() and ledger.read() is None)
    wait_for(lambda: len(daemon.said("began")) == 2)
    assert len(daemon.living) == 1


@pytest.mark.parametrize("running", TESTS[:2])
def test_a_slow_one_has_not_ended_when_its_shell_has(daemon, monkeypatch, running):
    monkeypatch.setattr(kinds, "START_SECONDS", 0)
    monkeypatch.setattr(scripts, "DOUBT_SECONDS", 0)
    (daemon.folder / "slow").touch()
    with subprocess.Popen(["sh", "-c", f"{daemon.start_line} wait"]) as shell:
        wait_for(lambda: daemon.living)
        with refused("task-failed", "it did not stop"):
            pause(daemon.declared(running, timeout=1, stop=f"kill {shell.pid} {daemon.living[0]}"))
    assert (ids(undo.undo().findings), len(daemon.said("began"))) == (["resident-unhealthy"], 1)


def test_a_parent_that_names_it_and_stays_is_not_taken_for_it(daemon, monkeypatch):
    monkeypatch.setattr(kinds, "START_SECONDS", 0)
    monkeypatch.setattr(scripts, "LONGEST_EXIT", 0)
    with subprocess.Popen(["sh", "-c", f"{daemon.start_line} wait; read line"], stdin=subprocess.PIPE):
        wait_for(lambda: daemon.living)
        with refused("task-failed"):
            pause(daemon.declared("pgrep -f {name}", timeout=0.5, stop=f"kill {daemon.living[0]}"))
        wait_for(lambda: undo.undo().released)
        wait_for(lambda: daemon.living)
    assert len(daemon.said("began")) == 2


def test_the_pid_file_of_what_it_needs_is_not_its_own(daemon):
    (daemon.folder / "redis.pid").write_text(str(os.getpid()))
    daemon.start()
    start = f"test -f {daemon.folder}/redis.pid && {daemon.start_line}"
    pause(daemon.declared("pgrep -f {name} > /dev/null", start=start, stop=f"kill {daemon.living[0]}"))
    assert undo.undo().findings == []


def test_a_start_that_hands_over_to_tmux_is_not_repeated_while_it_takes_its_time(daemon, program, monkeypatch):
    monkeypatch.setattr(scripts, "DOUBT_SECONDS", 0)
    program("tmux", f"(sleep 1; {daemon.start_line}) > /dev/null 2>&1 &")
    daemon.start()
    pause(daemon.declared("pgrep -f {name}", start="tmux new -d"))
    assert undo.undo().findings == []
    time.sleep(1.5)
    assert len(daemon.living) == 1


def test_the_port_of_a_process_that_only_shares_a_word_with_it_is_not_its_own(daemon, monkeypatch):
    with subprocess.Popen(["sh", "-c", f"{daemon.start_line} wait"]):
        wait_for(lambda: daemon.living)
        monkeypatch.setattr(processes, "listeners", lambda: {"127.0.0.1:8300": set(daemon.living)})
        declared = (daemon.declared(running, stop=":") for running in ("exit 0", "pgrep -f {name}"))
        ports = [quiet.plan([each]).entries[0]["ports"] for each in declared]
        os.kill(daemon.living[0], signal.SIGKILL)
    assert ports == [[], ["127.0.0.1:8300"]]


@pytest.fixture
def neighbour(daemon, tmp_path, monkeypatch):
    """Another's program, whose command line has one word in common with the daemon's."""
    monkeypatch.setattr(scripts, "DOUBT_SECONDS", 1)
    (tmp_path / "other").mkdir()
    made = Daemon(tmp_path / "other")
    for each in (daemon, made):
        each.start_line = each.start_line.replace(" > ", f" serve-{daemon.name[:6]} > ")
        each.start()
    yield made
    for pid in made.living:
        os.kill(pid, signal.SIGKILL)


def assert_it_returns_after_its_neighbour(daemon, neighbour):
    neighbour.start()
    outcome = undo.undo()
    assert (outcome.findings, outcome.released) == ([], True)
    wait_for(lambda: daemon.living)
    assert len(daemon.said("began")) == 2


@pytest.mark.parametrize("running", ["true", "ps axww | grep -q '[/]{name} serve'"])
def test_a_neighbour_that_shares_a_word_and_restarts_during_the_stop_is_not_taken_for_it(daemon, neighbour, running):
    stop = f"kill -KILL {neighbour.living[0]} {daemon.living[0]}"
    pause(daemon.declared(running, stop=stop))
    assert_it_returns_after_its_neighbour(daemon, neighbour)


def test_the_end_of_a_neighbour_is_not_the_end_of_a_slow_one(daemon, neighbour):
    stop = f"kill {neighbour.living[0]}; (sleep 1.5; kill {daemon.living[0]}) > /dev/null 2>&1 &"
    pause(daemon.declared("true", stop=stop))
    assert daemon.living == []
    assert_it_returns_after_its_neighbour(daemon, neighbour)


def test_one_that_ends_between_two_looks_is_not_taken_for_its_neighbour(daemon, neighbour, monkeypatch):
    monkeypatch.setattr(scripts, "DOUBT_SECONDS", 0)
    read_table, [first] = processes.table, daemon.living

    def slowly():
        if not neighbour.living and first in daemon.living:
            os.kill(first, signal.SIGKILL)
            wait_for(lambda: not daemon.living)
        return read_table()

    monkeypatch.setattr(processes, "table", slowly)
    pause(daemon.declared("true", stop=f"kill -KILL {neighbour.living[0]}"))
    assert_it_returns_after_its_neighbour(daemon, neighbour)


def test_one_that_cannot_be_told_from_its_neighbour_is_started(daemon, neighbour, monkeypatch):
    monkeypatch.setattr(scripts, "DOUBT_SECONDS", 0)
    pause(daemon.declared("true", stop=f"kill {neighbour.living[0]}"))
    os.kill(daemon.living[0], signal.SIGKILL)  # It outlasted the wait.
    assert_it_returns_after_its_neighbour(daemon, neighbour)


@pytest.mark.parametrize("is_back", [False, True])
def test_of_two_that_look_as_much_like_it_one_being_back_is_not_enough(daemon, neighbour, is_back):
    stop = f": {neighbour.name}; kill -KILL {neighbour.living[0]} {daemon.living[0]}"
    pause(daemon.declared("true", stop=stop))
    if is_back:
        daemon.start()
    assert_it_returns_after_its_neighbour(daemon, neighbour)


def test_the_process_on_its_port_counts_for_more_than_words(daemon, neighbour, monkeypatch):
    monkeypatch.setattr(traces, "serving", lambda _: set(daemon.living))
    stop = f": {neighbour.name} {neighbour.folder.name}; kill -KILL {neighbour.living[0]} {daemon.living[0]}"
    pause(daemon.declared("true", stop=stop))
    assert_it_returns_after_its_neighbour(daemon, neighbour)


def test_a_stop_is_awaited_for_the_residents_own_time():
    declared = {"name": "it", "start": ":", "stop": ":", "running": "exit 0"}
    assert [quiet.plan([declared | more]).stops[0]["seconds"] for more in ({}, {"timeout": 900})] == [300, 900]


def test_after_a_reboot_it_is_left_to_the_shell_that_is_about_to_start_it(daemon, monkeypatch):
    began = time.monotonic()
    monkeypatch.setattr(processes, "uptime", lambda: time.monotonic() - began)
    monkeypatch.setattr(scripts, "DOUBT_SECONDS", 5)
    daemon.start()
    pause(daemon.declared("kill -0 $(cat {pid_file})"))
    reboot(monkeypatch)
    with subprocess.Popen(f"sleep 2; {daemon.start_line}", shell=True) as cron:
        wait_for(lambda: any(each.parent == cron.pid and each.name == "sleep" for each in processes.table().values()))
        assert undo.undo().findings == []
    wait_for(lambda: daemon.living)
    time.sleep(0.5)
    assert len(daemon.said("began")) == 2


def test_a_test_that_cannot_say_no_is_refused_if_nothing_else_shows_the_script(tools):
    tools("true")
    [finding] = quiet.plan([{"name": "it", "start": ":", "stop": ":", "running": "true"}]).findings
    assert (finding.id, "succeeds whether or not it runs" in finding.message) == ("resident-transient", True)


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("/no/such/start.sh --fast", "runs /no/such/start.sh, which is missing"),
        ("nohup python3 /no/such.py &", "needs /no/such.py, which is missing"),
        ("cd /no/such && ./run", "needs /no/such, which is missing"),
        (["no-such-program"], "is not on the path"),
        (f"{Path(__file__)}", "is not executable"),
        ("echo 'unclosed", "is not valid shell"),
    ],
)
def test_a_start_command_that_could_not_run_is_refused(start, cause):
    [finding] = quiet.plan([{"name": "it", "start": start, "stop": ":", "running": "exit 0"}]).findings
    assert (finding.id, cause in finding.message) == ("resident-transient", True)


@pytest.mark.parametrize("line", ["echo 200", "echo 4194303", "pgrep -c -f pytest"])
def test_a_number_that_is_no_process_id_does_not_turn_a_yes_into_a_no(tools, line):
    tools("pgrep")
    assert liveness.ask(line, None) == (True, set())


def test_a_command_that_leaves_a_daemon_on_its_pipes_has_ended():
    done = system.run(["sh", "-c", "sleep 100 & echo $!"], timeout=50)
    os.kill(int(done.stdout), signal.SIGKILL)
    assert done.returncode == 0


def test_endless_output_is_not_kept(tools, monkeypatch):
    tools("head")
    monkeypatch.setattr(system, "MOST_OUTPUT", 1000)
    assert system.run(["sh", "-c", "head -c 5000000 /dev/zero; echo end"]).stdout == "\0" * 996 + "end\n"
