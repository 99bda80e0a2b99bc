"""Starts the unit that hosts a proof's workers when there is no Ray. It ends by itself, and leaves nothing."""

from __future__ import annotations

import json
import os
import shlex
import time
from collections.abc import Sequence
from typing import Any

from .. import files, layout, system

# As in unit.service.j2, so that a worker meets what the server will.
_LIKE_THE_SERVER = ("OOMScoreAdjust=500", "LimitNOFILE=1048576", "LimitMEMLOCK=infinity", "TasksMax=infinity")


def start(script: str, argument: Any, user: str, token: str, peers: Sequence[str], seconds: int) -> None:
    """Returns once it listens. Anyone can read a unit's command and variables, so the token comes on its input."""
    identity, lines = system.as_user(user), f"{layout.RUN}/proof.sh"
    properties = [
        *("Type=notify", f"TimeoutStartSec={seconds}", f"RuntimeMaxSec={seconds}", "TimeoutStopSec=15"),
        *(f"User={identity['user']}", f"Group={layout.GROUP}", f"WorkingDirectory={layout.WORK}"),
        f"SupplementaryGroups={' '.join(map(str, identity['extra_groups']))}",
        f"StandardInput=file:{lines}",
        *("KillMode=mixed", "OOMPolicy=continue"),  # The host says how a worker died, and clears up after it.
        *_LIKE_THE_SERVER,
        *["IPAddressDeny=any"] * bool(peers),
        *(f"IPAddressAllow={peer}" for peer in peers),  # systemd-run takes a name such as localhost only by itself.
    ]
    unit = [f"--unit={layout.PROOF_UNIT}", "--description=sublet is testing the fabric or the GPUs"]
    command = shlex.join(["python", "-B", "-c", script, json.dumps(argument)])
    text = f". {layout.ENVIRONMENT}\nexport SUBLET_TOKEN={shlex.quote(token)}\nexec {command} < /dev/null\n"
    system.systemctl("stop", layout.PROOF_UNIT)  # An interrupted command's may still be waiting.
    files.replace(lines, text.encode(), 0o600)
    since = f"--since=@{int(time.time())}"
    try:
        options = [f"--property={each}" for each in properties]
        done = system.run(["systemd-run", "--quiet", "--collect", *unit, *options, "/bin/sh", "-s"], seconds + 20)
    finally:
        os.unlink(lines)
    if done.returncode:
        last = ["journalctl", "--quiet", "--output=cat", "--lines=1", since, f"_SYSTEMD_UNIT={layout.PROOF_UNIT}"]
        raise OSError(f"its workers did not start: {system.run(last).stdout.strip() or system.complaint(done)}")
