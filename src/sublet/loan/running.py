"""trial.run: borrows the nodes, serves, runs the user's command against the server, and gives them back."""

import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import FrameType

from sublet import console
from sublet import trial as trials
from sublet.loan import bringup
from sublet.loan.hold import hold
from sublet.playing import results, runner, tunnel
from sublet.playing.session import Session
from sublet_node import client

# For the command to end by itself after an interrupt.
GRACE_SECONDS = 10


def run(session: Session, trial: str, lease: str, yes: bool, command: str) -> int:
    """The exit status: the command's, unless the loan failed. A loan that was open already stays open."""
    with hold(session, trial, lease, yes=yes, attended=True) as held:
        served = bringup.served(held.run())
        head, endpoint = served["head"], served["endpoint"]
        access = results.ssh(session.play("inspect", ssh=True).checked())[head]
        key_file = trials.load(Path(held.variables["trial"])).api_key_file
        with tunnel.opened(head, access, (endpoint["host"], endpoint["port"]), 0) as url:
            console.say(f"{url}/v1 serves {endpoint['model']}. Running the command.")
            status = _exit_status_of(command, environment(url, endpoint["model"], key_file))
    console.say(f"The command ended with status {status}.")
    if not held.own_loan:
        console.advise("The loan stays open, because this command did not open it. End it with invoke trial.teardown.")
        return status
    outcome, findings = held.end()
    early = {
        name: each["ending"] for name, each in outcome["nodes"].items() if not each["by_operator"] and each["released"]
    }
    for name, ending in early.items():
        console.say(f"The loan ended before the command did: {name} was {ending}.")
    of_loan = console.exit_status(findings)
    return 1 if early or of_loan in (1, 2) else status or of_loan


def environment(url: str, model: str, key_file: Path | None) -> dict[str, str]:
    """Clients insist on a key even where none is asked for. A proxy could not reach this machine's loopback."""
    key = client.read_key(str(key_file)) if key_file else "none"
    direct = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    ours = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": key, "SUBLET_MODEL": model}
    return {**os.environ, **ours, "no_proxy": direct, "NO_PROXY": direct}


def _exit_status_of(command: str, variables: Mapping[str, str]) -> int:
    """As a shell gives it. It shares our terminal, so Ctrl-C reaches it; a signal for us alone is passed on."""
    children, received = list[subprocess.Popen[bytes]](), list[int]()

    def signal_child(number: int) -> None:
        for child in children:
            _signal_all(child.pid, number)

    def pass_on(number: int, _: FrameType | None) -> None:
        received.append(number)
        signal.alarm(GRACE_SECONDS)
        if number != signal.SIGINT or not _has_the_terminal():
            signal_child(number)

    # Before the command starts, or a signal in between would end us and leave it running.
    handlers = {number: signal.signal(number, pass_on) for number in runner.heeded_signals()}
    handlers[signal.SIGALRM] = signal.signal(signal.SIGALRM, lambda *_: signal_child(signal.SIGKILL))
    try:
        children.append(subprocess.Popen(command, shell=True, env=variables))
        for number in received[:1]:
            signal_child(number)
        status = children[0].wait()
    finally:
        signal.alarm(0)
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received and status <= 0:
        return 128 + received[0]
    return 128 - status if status < 0 else status


def _has_the_terminal() -> bool:
    with suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _signal_all(pid: int, number: int) -> None:
    """The shell would not pass it on to what it has started."""
    listed = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True, check=False).stdout
    rows, family = [tuple(map(int, line.split())) for line in listed.splitlines()], [pid]
    for each in family:
        family += (child for child, parent in rows if parent == each)
        with suppress(OSError):
            os.kill(each, number)
