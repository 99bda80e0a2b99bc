"""Evidence. A check is JSON, so that it can be kept in the ledger; every key in it must hold."""

from __future__ import annotations

import socket
import time
from contextlib import suppress
from typing import Any

from .. import client, system
from ..machine import gpus
from ..residents import containers, liveness, reloading

Check = dict[str, Any]

# A key of a later release must not pass for want of being understood.
KEYS = frozenset(
    {"unit", "may_finish", "container", "engine", "user", "running", "http", "tcp", "command", "completion", "model"}
    | {"api_key_file", "port_closed", "gpus_free", "share", "gpus_held", "group", "reload_harms"}
)


def _connect(target: str | int) -> None:
    host, _, port = str(target).rpartition(":")
    try:
        socket.create_connection((host.strip("[]") or "127.0.0.1", int(port)), timeout=5).close()
    except (OSError, OverflowError, ValueError) as error:
        raise OSError(f"TCP {target}: {error}") from error


def _idle_gpus(wanted: list[int], group: int) -> set[int]:
    """After the driver's packages are upgraded nvidia-smi fails, while the workers go on serving."""
    with suppress(OSError):
        return set(wanted) - gpus.held_by(group)
    return set()


def _has_finished(check: Check, unit: dict[str, str]) -> bool:
    is_over = (unit["ActiveState"], unit.get("Result"), unit.get("Job", "")) == ("inactive", "success", "")
    return is_over and bool(check.get("may_finish"))


def _verify(check: Check) -> None:
    if unknown := sorted(set(check) - KEYS):
        raise OSError(f"this release does not know the check {unknown[0]}")
    user = check.get("user")
    if check.get("unit"):
        unit = system.unit(check["unit"], "Result", "Job", user=user)
        if _has_finished(check, unit):
            return
        if unit["ActiveState"] != "active":
            raise OSError(f"{check['unit']} is {unit['ActiveState']}")
    if check.get("container"):
        containers.verify(check["engine"], user, check["container"])
    if check.get("running") and not liveness.ask(check["running"], user)[0]:
        raise OSError("it is not running")
    if check.get("http"):
        client.answers(check["http"], key_file=check.get("api_key_file"))
    if check.get("tcp"):
        _connect(check["tcp"])
    if command := check.get("command"):
        done = system.run(system.shell(command))
        if done.returncode:
            raise OSError(f"its command failed: {system.complaint(done)}")
    base = check.get("completion")
    if base and not client.complete(base, "Hello, my name is", 8, check.get("model"), check.get("api_key_file")):
        raise OSError(f"{base} gave an empty completion")
    if check.get("port_closed") and check["port_closed"] in system.listening_ports():
        raise OSError(f"something still listens on port {check['port_closed']}")
    if check.get("gpus_free") and (short := gpus.shortage(check["gpus_free"], check["share"])):
        raise OSError(short)
    if check.get("gpus_held") and (idle := _idle_gpus(check["gpus_held"], check["group"])):
        raise OSError(f"no worker of the trial is on GPU {min(idle)}")
    if check.get("reload_harms") and not reloading.harms():
        raise OSError("no container would lose its GPUs")


def has_died(check: Check) -> bool:
    """Whether its unit or container has stopped, so that waiting is no use."""
    if check.get("unit"):
        unit = system.unit(check["unit"], "Job", "Result", user=check.get("user"))
        # A job may wait for another unit.
        return not (unit["ActiveState"] in system.RUNNING or unit.get("Job") or _has_finished(check, unit))
    with suppress(OSError):
        if check.get("container"):
            found = containers.inspect(check["engine"], check.get("user"), [check["container"]])
            return not any(each.running for each in found)
    return False


def awaits_restart(check: Check) -> bool:
    """Whether its unit or container has died, and its manager is pausing before it starts it again."""
    if check.get("unit"):
        state = system.unit(check["unit"], "SubState", user=check.get("user"))
        return state.get("SubState", "").startswith("auto-restart")
    with suppress(OSError):
        if check.get("container"):
            found = containers.inspect(check["engine"], check.get("user"), [check["container"]])
            return any(each.status == "restarting" for each in found)
    return False


def stops_passing(check: Check, within: float) -> bool:
    deadline = time.monotonic() + within
    while not problem(check):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.25)
    return True


def problem(check: Check, within: float = 0) -> str | None:
    """None as soon as the check passes; otherwise why it still fails after `within` seconds."""
    deadline = time.monotonic() + within
    while True:
        try:
            _verify(check)
        except OSError as error:
            if time.monotonic() >= deadline or has_died(check):
                return str(error)
            time.sleep(0.25)
        else:
            return None
