"""The lease timer's files and units, and the node's command that it runs."""

from __future__ import annotations

import glob
import json
import os
import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass

from .. import files, layout, system
from ..findings import refusal
from ..records import Entry
from ..residents import reloading

SERVICE = "sublet-lease.service"


def _link() -> str:
    return f"{layout.LASTING_UNITS}/timers.target.wants/{layout.TIMER_UNIT}"


def _paths() -> list[str]:
    return [layout.COMMAND, *(f"{layout.LASTING_UNITS}/{unit}" for unit in (SERVICE, layout.TIMER_UNIT))]


def entries() -> list[Entry]:
    paths = [*_paths(), _link()]
    return [
        *(Entry(kind="path", phase="release", name=path) for path in paths),
        {"kind": "unit", "phase": "release", "name": layout.TIMER_UNIT, "state": "stopped"},
    ]


def forget() -> None:
    system.systemctl("reset-failed", SERVICE)
    if not reloading.may_harm():  # Otherwise systemd remembers a timer that is stopped, until its next reload.
        system.systemctl("daemon-reload")


def _enable(*options: str) -> subprocess.CompletedProcess[str]:
    return system.systemctl("enable", *options, *["--no-reload"] * bool(reloading.harms()), layout.TIMER_UNIT)


def _content(path: str) -> bytes | None:
    """None also for the link that masks a unit."""
    with suppress(OSError):
        return files.content(path)
    return None


def _sums_path() -> str:
    folder = "open" if os.path.isdir(f"{layout.LEDGER}/open") else "opening"
    return f"{layout.LEDGER}/{folder}/timer.json"


def sums() -> dict[str, str]:
    """Of the files as they were installed. An earlier release kept none."""
    with suppress(OSError, TypeError, ValueError):
        return dict(files.read_json(_sums_path()))
    return {}


def arm(command: bytes, service: str, timer: str, dry_run: bool = False) -> bool:
    """Whether anything had to change."""
    wanted = {
        layout.COMMAND: (command, 0o755),
        f"{layout.LASTING_UNITS}/{SERVICE}": (service.encode(), 0o644),
        f"{layout.LASTING_UNITS}/{layout.TIMER_UNIT}": (timer.encode(), 0o644),
    }
    stale = {files.resolved(path): each for path, each in wanted.items() if _content(path) != each[0]}
    installed = {path: files.sha256(content) for path, (content, _) in wanted.items()}
    changed = bool(stale) or not os.path.lexists(_link()) or not system.is_running(layout.TIMER_UNIT)
    if changed and not dry_run:
        for path, (content, mode) in stale.items():
            files.replace(path, content, mode)
        if (done := _enable("--now")).returncode:
            message = f"The lease timer did not start: {system.complaint(done)}"
            raise refusal("task-failed", message, f"Read systemctl status {layout.TIMER_UNIT} on the node.")
        files.sync_folder(os.path.dirname(_link()))
    if sums() != installed and not dry_run:
        files.write_json(_sums_path(), installed, 0o600)
    return changed


def restart() -> None:
    """Whether that worked is for `fault` and `last_tick` to say."""
    _enable()
    system.systemctl("reset-failed", layout.TIMER_UNIT, SERVICE)
    system.systemctl("restart", layout.TIMER_UNIT)


def tick_now() -> None:
    system.systemctl("start", SERVICE)


def kill_tick() -> None:
    system.systemctl("kill", "--signal=KILL", SERVICE)


def fault() -> str | None:
    """What keeps the timer from running the command that was installed, if anything does."""
    installed = sums()
    for path in _paths():
        if (content := _content(path)) is None:
            return f"{path} is masked, or is no longer a file" if os.path.lexists(path) else f"{path} has been removed"
        if installed and files.sha256(content) != installed.get(path):
            return f"{path} has been changed"
    units = [system.unit(name, "DropInPaths") for name in (layout.TIMER_UNIT, SERVICE)]
    # Those on disk count from the next daemon-reload. Those that a distribution gives every service are left out.
    drop_ins = [path for unit in units for path in unit.get("DropInPaths", "").split() if "/sublet-lease." in path]
    for folder in (layout.LASTING_UNITS, f"{layout.VOLATILE_UNITS}/system"):
        drop_ins += glob.glob(f"{folder}/sublet-lease.*.d/*.conf")
    if drop_ins:
        return f"the drop-in {drop_ins[0]} changes its timer, and must be removed"
    if units[0]["ActiveState"] not in system.RUNNING:
        return f"{layout.TIMER_UNIT} is {units[0]['ActiveState']}"
    if not os.path.lexists(_link()):
        return f"{layout.TIMER_UNIT} is disabled, so it would not start after a reboot"
    return None if installed else _fault_of_earlier_release()


def _fault_of_earlier_release() -> str | None:
    """Its service names one Python, and hides every failure from systemd."""
    named = re.search(rb"""tick \|\| true' (".*")$""", _content(_paths()[1]) or b"", re.MULTILINE)
    if not named:
        return None
    python = json.loads(named[1]).replace("%%", "%").replace("$$", "$")
    done = system.run([python, "-I", layout.COMMAND, "--help"])
    return f"{python} cannot run its timer's command ({system.complaint(done)})" if done.returncode else None


@dataclass(frozen=True)
class Tick:
    running: bool
    failure: str | None
    age: float  # seconds since it began
    idle: float  # since it ended, or since the timer started if that is later


def _seconds_since(unit: dict[str, str], moment: str) -> float | None:
    """By systemd's clock, which cannot be set and stands still in a suspend."""
    microseconds = int(unit.get(moment) or 0)
    return time.monotonic() - microseconds / 1e6 if microseconds else None


def seconds_armed() -> float:
    moment = "ActiveEnterTimestampMonotonic"
    return _seconds_since(system.unit(layout.TIMER_UNIT, moment), moment) or 0


def last_tick() -> Tick:
    began, ended = "InactiveExitTimestampMonotonic", "InactiveEnterTimestampMonotonic"
    unit, armed = system.unit(SERVICE, "Result", "ExecMainStatus", began, ended), seconds_armed()
    failure = f"{unit.get('Result')}, status {unit.get('ExecMainStatus')}" if unit["ActiveState"] == "failed" else None
    return Tick(
        running=unit["ActiveState"] in (*system.RUNNING, "deactivating"),
        failure=failure,
        age=_seconds_since(unit, began) or 0,
        idle=min(armed, _seconds_since(unit, ended) or armed),
    )
