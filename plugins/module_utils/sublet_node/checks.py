"""Evidence. A check is JSON, so that it can be kept in the ledger; every key in it must hold."""

from __future__ import annotations

import socket
import time
from typing import Any

from . import client, gpus, system

Check = dict[str, Any]


def _connect(target: str | int) -> None:
    host, _, port = str(target).rpartition(":")
    try:
        socket.create_connection((host.strip("[]") or "127.0.0.1", int(port)), timeout=5).close()
    except (OSError, OverflowError, ValueError) as error:
        raise OSError(f"TCP {target}: {error}") from error


def _verify(check: Check) -> None:
    if check.get("unit") and (state := system.unit(check["unit"])["ActiveState"]) != "active":
        raise OSError(f"{check['unit']} is {state}")
    if check.get("http"):
        client.fetch(check["http"], key_file=check.get("api_key_file"))
    if check.get("tcp"):
        _connect(check["tcp"])
    if command := check.get("command"):
        done = system.run(["sh", "-c", command] if isinstance(command, str) else list(map(str, command)))
        if done.returncode:
            raise OSError(f"its command failed: {system.complaint(done)}")
    base = check.get("completion")
    if base and not client.complete(base, "Hello, my name is", 8, check.get("model"), check.get("api_key_file")):
        raise OSError(f"{base} gave an empty completion")
    if check.get("port_closed") and check["port_closed"] in system.listening_ports():
        raise OSError(f"something still listens on port {check['port_closed']}")
    if check.get("gpus_free") and (short := gpus.shortage(check["gpus_free"], check["share"])):
        raise OSError(short)


def problem(check: Check, within: float = 0) -> str | None:
    """None as soon as the check passes; otherwise why it still fails after `within` seconds."""
    deadline = time.monotonic() + within
    while True:
        try:
            _verify(check)
        except OSError as error:
            given_up = check.get("unit") and not system.is_running(check["unit"])
            if given_up or time.monotonic() >= deadline:
                return str(error)
            time.sleep(0.25)
        else:
            return None
