"""What every step needs to know about a node. Reads only."""

from __future__ import annotations

import grp
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import files, layout, ledger, system
from .findings import Refusal, refusal

STORE_FORMAT = 1


def gather(store: str, user: str, interface: str | None) -> dict[str, Any]:
    if os.geteuid():
        raise refusal("unsupported-node", "Ansible is not root here", "Give the SSH user sudo on this node.")
    book, closed, account = ledger.read(), None, system.account(user)
    with suppress(Refusal):  # A past loan never stands in the way of this one.
        closed = ledger.last_closed()
    return {
        "machine": os.uname().machine,
        "python": sys.executable,
        "cpus": os.cpu_count(),
        "login": os.environ.get("SUDO_USER", "root"),
        "address": system.addresses().get(interface or ""),
        "device_groups": system.device_groups(),
        "loan_gid": _gid(layout.GROUP),
        "user": account
        and {"uid": account.pw_uid, "gid": account.pw_gid, "ours": account.pw_gecos == layout.USER_COMMENT},
        "loan": book and book.summary(),
        "last_loan": closed and closed.summary(),
        "ray": system.unit(layout.RAY_UNIT)["ActiveState"],
        "server": system.unit(layout.SERVER_UNIT)["ActiveState"],
        "endpoint": files.read_json(layout.ENDPOINT),
        "runtimes": _records(f"{store}/runtimes"),
        "checkpoints": _records(f"{store}/checkpoints"),
    }


def _records(folder: str) -> dict[str, Any]:
    """What earlier steps left in the store, where it is still there."""
    records = {}
    for file in Path(folder).glob("*.json"):
        with suppress(LookupError, TypeError, ValueError):
            record = files.read_json(str(file))
            if record["format"] == STORE_FORMAT and os.path.isdir(record["path"]):
                records[file.stem] = record
    return records


def _gid(name: str) -> int | None:
    try:
        return grp.getgrnam(name).gr_gid
    except KeyError:
        return None
