"""Runs work in a unit of its own, at low priority, where it carries on without the operator. A node has one."""

from __future__ import annotations

import json
import os
import secrets
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .. import files, layout, system
from ..findings import Finding, Refusal, refusal
from . import sources, work
from .meter import Meter, OverBudget
from .shelf import Shelf

# Up to this much is read by the module itself.
INLINE_BYTES = 64 << 20
RATE_SECONDS = 20
PROPERTIES = (
    "Nice=19",
    "CPUWeight=10",
    "IOWeight=10",
    # The idle class could starve it for good.
    "IOSchedulingClass=best-effort",
    "IOSchedulingPriority=7",
    "OOMScoreAdjust=500",
    "TimeoutStopSec=5",
    "UMask=0022",
    "FileDescriptorStoreMax=1",
    "NotifyAccess=main",
)
# Where systemd puts the first descriptor that it hands to a unit.
KEPT_DESCRIPTOR = 3
_READING = {"source": work.source, "check": work.check}

Job = dict[str, Any]  # kind, settings, limit, environment; and `what`, in words that follow "this node is"


def path(name: str) -> str:
    return f"{layout.TRANSFER}/{name}"


def status() -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return files.read_json(path("status.json")) or {}
    return {}


def running() -> dict[str, Any] | None:
    now = status()
    return now if now and system.is_running(layout.TRANSFER_UNIT) else None


def run_briefly(job: Job, dry_run: bool) -> dict[str, Any] | None:
    """None if it has too much to read. An earlier run of the same job is ended first, and this one takes over."""
    if not dry_run and status().get("what") == job["what"]:
        stop(status()["id"])
    os.environ.update(job["environment"])
    meter = Meter(job["limit"]) if dry_run else Meter(budget=INLINE_BYTES)
    with suppress(OverBudget):
        return _attempt(lambda: _READING[job["kind"]](job["settings"], meter, dry_run))
    return None


def start(job: Job, program: bytes) -> str:
    with _alone():
        if (other := running()) and other["what"] != job["what"]:
            fix = "Wait for it, or end it with invoke checkpoint.stop."
            raise refusal("transfer-busy", f"This node is {other['what']}", fix)
        _clear()
        os.mkdir(layout.TRANSFER, 0o700)
        inherited = {name: value for name, value in os.environ.items() if sources.SETTINGS.fullmatch(name)}
        job = {**job, "id": secrets.token_hex(4), "environment": {**inherited, **job["environment"]}}
        files.replace(files.resolved(path("program")), program, 0o600)
        files.write_json(path("job.json"), job, 0o600)
        _publish(job, Meter())
        unit = [f"--unit={layout.TRANSFER_UNIT}", "--description=sublet is verifying or copying weights"]
        options = [*(f"--property={each}" for each in PROPERTIES), f"--setenv=PYTHONPATH={path('program')}"]
        command = [sys.executable, "-S", "-m", "sublet_node.weights.job"]
        if (done := system.run(["systemd-run", "--quiet", "--collect", *unit, *options, *command])).returncode:
            _clear()
            message = f"The transfer did not start: {system.complaint(done)}"
            raise refusal("transfer-failed", message, "Remove the cause and run this command again.")
    return str(job["id"])


def wait(id: str, seconds: float) -> dict[str, Any]:
    """Its status, which has a `result` once it has one."""
    deadline, asked_at = time.monotonic() + seconds, time.monotonic()
    while "result" not in (now := status()) or now["id"] != id:
        if now.get("id") != id:
            message = "The transfer was stopped, or taken over by another command, or this node rebooted"
            raise refusal("transfer-failed", message, "Run this command again; it resumes.")
        if time.monotonic() >= deadline:
            break
        if time.monotonic() - asked_at >= 1:
            asked_at = time.monotonic()
            if not running() and not _is_restarting() and "result" not in status():
                stop(id)
                fix = f"journalctl -u {layout.TRANSFER_UNIT} may say why. Run this command again; it resumes."
                raise refusal("transfer-failed", "The transfer's process was ended from outside", fix)
        time.sleep(0.03)
    if "result" in now and now["kind"] != "copy":  # A copy may go on supplying its peers.
        stop(id)
    return now


def _is_restarting() -> bool:
    """Or has just been."""
    unit = system.unit(layout.TRANSFER_UNIT, "Job")
    return bool(unit.get("Job")) or unit["ActiveState"] in system.RUNNING


def stop(id: str | None = None) -> dict[str, Any] | None:
    """That job, or any. Gives its status if it was running."""
    with _alone():
        if id not in (None, status().get("id")):
            return None
        was = running()
        _clear()
    return was


def _clear() -> None:
    if os.path.isdir(layout.TRANSFER):
        system.systemctl("stop", layout.TRANSFER_UNIT)
        files.remove(files.resolved(layout.TRANSFER))


@contextmanager
def _alone() -> Iterator[None]:
    descriptor = os.open(os.path.dirname(layout.TRANSFER), os.O_RDONLY)
    try:
        if not files.lock(descriptor, 600):
            message = f"Another process has held the lock on {os.path.dirname(layout.TRANSFER)} for ten minutes"
            raise refusal("transfer-busy", message, "Find it with sudo lslocks on the node.")
        yield
    finally:
        os.close(descriptor)


def _attempt(task: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """As an Ansible task's result."""
    started = time.monotonic()
    try:
        return {**task(), "seconds": round(time.monotonic() - started, 3)}
    except Refusal as refused:
        return refused.result()
    except OSError as error:
        return Refusal(Finding("transfer-failed", str(error), "Remove the cause and run this command again.")).result()


def _publish(job: Job, meter: Meter, **more: Any) -> None:
    about = {"id": job["id"], "what": job["what"], "kind": job["kind"], "serving": bool(job["settings"].get("offer"))}
    files.write_json(path("status.json"), {**about, "done": meter.done, "total": meter.total, "rate": 0, **more}, 0o600)


def _take_job() -> Job:
    """Its file holds tokens, and goes. systemd keeps it open, for a restart such as needrestart's after an upgrade."""
    with open(path("job.json")) as stream, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        with suppress(OSError):
            manager.connect(os.environ.get("NOTIFY_SOCKET", ""))
            socket.send_fds(manager, [b"FDSTORE=1"], [stream.fileno()])
        os.unlink(path("job.json"))
        return dict(json.load(stream))


def _resumed_job() -> Job | None:
    """What is left of the job that a restart cut short."""
    if os.environ.get("LISTEN_FDS") != "1":
        return None
    with open(KEPT_DESCRIPTOR) as stream:
        stream.seek(0)
        job: Job = json.load(stream)
    if job["kind"] == "copy" and (wanted := (settings := job["settings"])["wanted"]):
        lacking = Shelf(settings["target"]["root"], settings["manifest"]).faults(Meter(job["limit"]))
        # A copy of no file at all would not record that the shelf is whole.
        settings["wanted"] = [each for each in wanted if each[0] in lacking] or wanted[-1:]
        if offer := settings["offer"]:
            offer["coming"] = [name for name, _ in settings["wanted"] if name in offer["coming"]]
    return job


def main() -> None:
    if os.path.exists(path("job.json")):
        _work_on(_take_job())
    elif "result" in (before := status()):
        return  # The controller may not have read that yet. A peer that still needs us says so.
    elif job := _resumed_job():
        _work_on(job)
    elif before:
        message = "The transfer was restarted from outside, as after an upgrade, and could not go on"
        failure = refusal("transfer-failed", message, "Run this command again; it resumes.")
        files.write_json(path("status.json"), {**before, "result": failure.result()}, 0o600)


def _work_on(job: Job) -> None:
    os.environ.update(job["environment"])
    meter, finished = Meter(job["limit"]), threading.Event()

    def show_progress() -> None:
        samples = deque([(time.monotonic(), 0)], RATE_SECONDS)
        while not finished.wait(1):
            samples.append((time.monotonic(), meter.done))
            (then, before), (now, done) = samples[0], samples[-1]
            _publish(job, meter, rate=round((done - before) / (now - then)))

    def report(task: Callable[[], dict[str, Any]]) -> None:
        progress = threading.Thread(target=show_progress, daemon=True)
        progress.start()
        result = _attempt(task)
        finished.set()
        progress.join()
        _publish(job, meter, result=result)

    if job["kind"] == "copy":
        work.copy(job["settings"], meter, report)
    else:
        report(lambda: _READING[job["kind"]](job["settings"], meter))


if __name__ == "__main__":
    main()
