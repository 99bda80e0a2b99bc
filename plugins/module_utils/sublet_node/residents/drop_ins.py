"""What holds a unit down: a drop-in whose assertion fails."""

from __future__ import annotations

import os
from typing import Any

from .. import layout, system
from ..records import Entry

# Masking under /run does nothing for a unit in /etc, and a Condition would let its dependents start.
# The file names itself, so that removing it frees the unit even where systemd cannot be reloaded.
_TEXT = """\
# This machine is lent to a model trial. To take it back: sudo {command} give-back
[Unit]
Description=%N, paused while this machine is lent to a model trial; run sublet-node to see until when
AssertPathExists=!{path}
"""


def for_unit(user: str | None, unit: str) -> dict[str, Any]:
    """Drop-ins for user units reach every user, so the file is named after one, and so is what it asserts."""
    account = system.account(user) if user else None
    folder = f"{layout.VOLATILE_UNITS}/{'user' if account else 'system'}/{unit}.d"
    asserted = f"{folder}/{layout.DROP_IN}{'-%U' if account else ''}.conf"
    return {
        "path": asserted.replace("%U", str(account.pw_uid)) if account else asserted,
        "text": _TEXT.format(command=layout.COMMAND, path=asserted),
        "user": user,
        "reload": ["systemctl", *["--user"] * bool(user), "daemon-reload"],
    }


def entries(drop_in: dict[str, Any], late: bool) -> list[Entry]:
    """It goes before the residents start, or if `late` after them. None if an earlier run has recorded it."""
    if os.path.exists(path := drop_in["path"]):
        return []
    # A user who has logged out has nothing to reload, and the system's reload must not cost a container its GPUs.
    tidy = Entry(kind="command", name="forget the drop-ins", argv=drop_in["reload"], succeeds_with=[0, 1])
    whose: Entry = {"user": drop_in["user"]} if drop_in["user"] else {"unless": {"reload_harms": True}}
    return [
        {**tidy, **whose, "phase": "cleanup" if late else "files"},
        *(Entry(kind="path", phase="cleanup", name=each, if_empty=True) for each in _missing_above(path)),
        {"kind": "path", "phase": "residents" if late else "files", "name": path},
    ]


def _missing_above(path: str) -> list[str]:
    folder = os.path.dirname(path)
    return [] if os.path.exists(folder) else [*_missing_above(folder), folder]
