"""What every step needs to know about a node. Reads only."""

from __future__ import annotations

import json
import os
import shlex
import socket
import sys
from contextlib import suppress

from .. import files, layout, system
from ..findings import Refusal, refusal
from ..lease import claim, guard, lease, members, terms
from ..ledger import ledger
from ..records import Facts
from . import owners
from . import store as stores


def gather(store: str, user: str, interface: str | None) -> Facts:
    if os.geteuid():
        raise refusal("unsupported-node", "Ansible is not root here", "Give the SSH user sudo on this node.")
    book, closed, account = ledger.read(), None, system.account(user)
    with suppress(Refusal):  # A past loan never stands in the way of this one.
        closed = ledger.last_closed()
    # Only the bringup that started a held server lets it go. To any other command it is none, and is replaced.
    is_held = owners.server_is_held()
    servers = ["inactive"] if is_held else [system.unit(name)["ActiveState"] for name in owners.server_units()]
    return {
        "machine": os.uname().machine,
        "python": sys.executable,
        "cpus": os.cpu_count(),
        "login": os.environ.get("SUDO_USER", "root"),
        "address": system.addresses().get(interface or ""),
        "device_groups": system.device_groups(),
        "loan_gid": system.group_id(layout.GROUP),
        "user": account
        and {"uid": account.pw_uid, "gid": account.pw_gid, "ours": account.pw_gecos == layout.USER_COMMENT},
        "loan": lease.summary(book) if book else None,
        "diffs": sorted({each["diffs"] for each in book.pending() if "diffs" in each}) if book else [],
        "guard": guard.look(book).to_json(),
        "terms": terms.summary(book.loan.get("opened") if book else None),
        "name_on_network": _name_on_network(),
        "identity": members.identity(),
        "claim": claim.current(),
        "last_loan": closed.summary() if closed else None,
        "ray": system.unit(layout.RAY_UNIT)["ActiveState"],
        "server": next((each for each in servers if each in system.RUNNING), servers[0]),
        "environment": _environment(),
        "endpoint": files.read_json(layout.ENDPOINT),
        "runtimes": stores.records(f"{store}/runtimes"),
        "checkpoints": stores.records(f"{store}/checkpoints"),
    }


def _name_on_network() -> str:
    """The address by which it leaves for other networks, which is most likely one that a colleague can reach."""
    with suppress(LookupError, TypeError, ValueError):
        return system.addresses()[
            json.loads(system.run(["ip", "-json", "-4", "route", "show", "default"]).stdout)[0]["dev"]
        ]
    return socket.gethostname()


def _environment() -> str | None:
    """The fingerprint of the variables that our units here begin with."""
    with suppress(OSError, ValueError), open(layout.ENVIRONMENT, encoding="utf-8") as script:
        settings = (word.partition("=") for word in shlex.split(script.read(), comments=True))
        return files.fingerprint({name: value for name, is_set, value in settings if is_set})
    return None
