"""Starts the unit that hosts a proof's workers when there is no Ray. It ends by itself, and leaves nothing."""

from __future__ import annotations

import json
import os
import shlex
import time
from collections.abc import Sequence
from typing import Any

from .. import files, layout, system
from ..records import Json
from . import container, startup

# As in unit.service.j2, so that a worker meets what the server will.
_LIKE_THE_SERVER = ("OOMScoreAdjust=500", "LimitNOFILE=1048576", "LimitMEMLOCK=infinity", "TasksMax=infinity")


def start(
    script: str, argument: Any, user: str, token: str, peers: Sequence[str], seconds: int, in_image: Json | None = None
) -> None:
    """Returns once it listens. Anyone can read a unit's command and variables, so the token comes on its input."""
    lines = f"{layout.RUN}/proof.sh"
    system.systemctl("stop", layout.PROOF_UNIT)  # An interrupted command's may still be waiting.
    program, own = _in_container(in_image, peers) if in_image else _on_node(user)
    properties = [
        *own,
        *(f"TimeoutStartSec={seconds}", f"RuntimeMaxSec={seconds}", "TimeoutStopSec=15"),
        *(f"WorkingDirectory={layout.WORK}", f"StandardInput=file:{lines}"),
        *("KillMode=mixed", "OOMPolicy=continue"),  # The host says how a worker died, and clears up after it.
        *_LIKE_THE_SERVER,
        *["IPAddressDeny=any"] * bool(peers),
        *(f"IPAddressAllow={peer}" for peer in peers),  # systemd-run takes a name such as localhost only by itself.
    ]
    unit = [f"--unit={layout.PROOF_UNIT}", "--description=sublet is testing the fabric or the GPUs"]
    command = shlex.join(["python3" if in_image else "python", "-B", "-c", script, json.dumps(argument)])
    text = f"cd {layout.WORK}\n. {layout.ENVIRONMENT}\nexport SUBLET_TOKEN={shlex.quote(token)}\n"
    text += f"exec {command} < /dev/null\n"
    files.replace(lines, text.encode(), 0o600)
    since = f"--since=@{int(time.time())}"
    try:
        options = [f"--property={each}" for each in properties]
        done = system.run(["systemd-run", "--quiet", "--collect", *unit, *options, *program], seconds + 20)
    finally:
        os.unlink(lines)
    if done.returncode or (in_image and not _listens(argument)):
        last = ["journalctl", "--quiet", "--output=cat", "--lines=1", since, f"_SYSTEMD_UNIT={layout.PROOF_UNIT}"]
        raise OSError(f"its workers did not start: {system.run(last).stdout.strip() or system.complaint(done)}")


def _on_node(user: str) -> tuple[list[str], list[str]]:
    identity = system.as_user(user)
    groups = f"SupplementaryGroups={' '.join(map(str, identity['extra_groups']))}"
    return ["/bin/sh", "-s"], ["Type=notify", f"User={identity['user']}", f"Group={layout.GROUP}", groups]


def _in_container(wanted: Json, peers: Sequence[str]) -> tuple[list[str], list[str]]:
    made = container.arrange("ray", layout.PROOF_UNIT, {**wanted, "weights": [], "peers": peers}, ["-s"])
    after_stop = [f"ExecStopPost={made['after_stop']}"] if made["after_stop"] else []
    return ["/bin/sh", made["script"]], ["Type=exec", *made["needs"], *after_stop]


def _listens(argument: Json) -> bool:
    """From a container it cannot tell systemd so."""
    address = f"{argument['members'][argument['host_of']]['address']}:{argument['port']}"
    return startup.watch(layout.PROOF_UNIT, address, argument["deadline"]) == "listening"
