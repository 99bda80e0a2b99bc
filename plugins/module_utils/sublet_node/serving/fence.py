"""Whether systemd can keep a unit's traffic to some addresses here. Without eBPF it takes the setting and does not."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from .. import system
from ..findings import Finding

_REFUSED = 77
# It sends one packet to itself.
_PROBE = f"""
import socket, sys
own = socket.socket(type=socket.SOCK_DGRAM)
own.bind(("127.0.0.1", 0))
try:
    own.sendto(b"", own.getsockname())
except PermissionError:
    sys.exit({_REFUSED})
"""


def findings() -> Iterator[Finding]:
    unit = ["--quiet", "--wait", "--collect", "--description=sublet", "--property=IPAddressDeny=any"]
    if system.run(["systemd-run", *unit, sys.executable, "-I", "-c", _PROBE]).returncode != _REFUSED:
        message = (
            "systemd cannot keep the server's traffic to the trial's nodes here, "
            "so whoever reaches its ports can run code as the serving user"
        )
        fix = "Have a firewall admit only the trial's nodes and those whom you trust, and waive this."
        yield Finding("unguarded-ports", message, fix, stops=False)
