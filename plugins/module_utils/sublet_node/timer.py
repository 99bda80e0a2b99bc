"""The lease timer's files, and the node's command that it runs."""

from __future__ import annotations

import os

from . import files, kinds, layout, system
from .findings import refusal

SERVICE = "sublet-lease.service"


def _link() -> str:
    return f"{layout.LASTING_UNITS}/timers.target.wants/{layout.TIMER_UNIT}"


def entries() -> list[kinds.Entry]:
    paths = [layout.COMMAND, *(f"{layout.LASTING_UNITS}/{unit}" for unit in (SERVICE, layout.TIMER_UNIT)), _link()]
    return [
        *({"kind": "path", "phase": "release", "name": path} for path in paths),
        {"kind": "unit", "phase": "release", "name": layout.TIMER_UNIT, "state": "stopped"},
    ]


def forget() -> None:
    system.systemctl("daemon-reload")


def arm(command: bytes, service: str, timer: str, dry_run: bool = False) -> bool:
    """Whether anything had to change."""
    wanted = {
        layout.COMMAND: (command, 0o755),
        f"{layout.LASTING_UNITS}/{SERVICE}": (service.encode(), 0o644),
        f"{layout.LASTING_UNITS}/{layout.TIMER_UNIT}": (timer.encode(), 0o644),
    }
    stale = {files.resolved(path): each for path, each in wanted.items() if files.content(path) != each[0]}
    changed = bool(stale) or not os.path.lexists(_link()) or not system.is_running(layout.TIMER_UNIT)
    if changed and not dry_run:
        for path, (content, mode) in stale.items():
            files.replace(path, content, mode)
        if (done := system.systemctl("enable", "--now", layout.TIMER_UNIT)).returncode:
            message = f"The lease timer did not start: {system.complaint(done)}"
            raise refusal("task-failed", message, f"Read systemctl status {layout.TIMER_UNIT} on the node.")
        files.sync_folder(os.path.dirname(_link()))
    return changed
