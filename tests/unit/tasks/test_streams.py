"""A lost stream changes neither the work done nor the exit status."""

import os
import subprocess
import sys

import pytest
from cli import BIN, ROOT, environment

TASKS = """
import os, pathlib, subprocess, sys, threading
from sublet import console
from sublet_node import streams
from sublet.tasks.base import command

@command(status="")
def work(_, status):
    with open("ledger", "w") as ledger, console.progress(lambda: "work"):
        for _ in range(3):
            console.show(None, ["caf\\u00e9 \\udcff" * 50_000], False)
            print("x" * 100_000, file=sys.stderr)
        subprocess.run(["sh", "-c", "true <&0 >&1 2>&2"], check=True)
        ledger.write(f"done {sys.stdin.isatty()}")
    print("the end", end="")
    sys.exit(int(status))

@command()
def follow(_):
    ended = threading.Event()
    with streams.while_read(ended.set):
        print("one line, and then silence")
        ended.wait()
"""
LOSSES = ["| head -c 1", "2>&1 | true", ">/dev/full", "2>/dev/full", "&>/dev/full", ">&-", "2>&-", "<&- >&- 2>&-"]


def shell(line, folder):
    command = ["bash", "-c", f"{line}; exit ${{PIPESTATUS[0]}}"]
    streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "errors": "replace"}
    variables = environment(PYTHONIOENCODING="ascii", SUBLET_CACHE=str(folder / "cache"))
    done = subprocess.run(command, cwd=folder, env=variables, timeout=120, check=False, **streams)
    assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr
    return done


@pytest.fixture
def project(tmp_path):
    (tmp_path / "tasks.py").write_text(TASKS)
    return tmp_path


@pytest.mark.parametrize(("loss", "status"), [*((each, 3) for each in LOSSES), ("| true", 0), (">/dev/full", 0)])
def test_the_work_goes_on_and_its_status_is_kept(project, loss, status):
    done = shell(f"invoke work {status} {loss}", project)
    assert (done.returncode, (project / "ledger").read_text()) == (status, "done False")
    assert done.stderr.count("No space left") == (loss == ">/dev/full")
    assert "xxx" not in done.stdout


@pytest.mark.parametrize("loss", ["| head -1", ">/dev/full", ">&-"])
def test_a_command_that_only_streams_ends_with_its_reader(project, loss):
    assert shell(f"invoke follow {loss}", project).returncode == 0


@pytest.mark.parametrize("line", ["sublet --help >/dev/full", "sublet --list >&-", f"invoke -r {ROOT} --list | true"])
def test_invokes_own_output_is_guarded_too(line, tmp_path):
    assert shell(line, tmp_path).returncode == 0


def test_a_refusal_keeps_its_status(tmp_path):
    assert shell("sublet trial.status --inventory absent --json >/dev/full 2>&-", tmp_path).returncode == 2


def test_a_non_blocking_pipe_loses_nothing(project):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    command = [sys.executable, BIN / "invoke", "work", "0"]
    with subprocess.Popen(command, cwd=project, stdout=writing, stderr=subprocess.DEVNULL), open(reading, "rb") as pipe:
        os.close(writing)
        assert pipe.read().count(b"caf") == 150_000
