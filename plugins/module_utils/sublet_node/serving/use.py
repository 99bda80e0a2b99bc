"""Whether anyone is using the server, by its own counters. The head tells the loan's other nodes."""

from __future__ import annotations

import fcntl
import json
import os
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .. import client, clock, files, layout, system
from ..ledger import ledger
from ..records import Entry, Json

# vLLM's, llama.cpp's and SGLang's names.
_UNDER_WAY = (
    "num_requests_running|num_requests_waiting|requests_processing|requests_deferred|num_running_reqs|num_queue_reqs"
)
_DONE = "prompt_tokens_total|generation_tokens_total|tokens_predicted_total"
FILES = ("/use.json", "/head.json")
# So that the other nodes, which tick every 15 s, have heard that it is idle before the head goes.
HEADS_DELAY = 20
# An engine may count a request just after it has answered.
SETTLE_SECONDS = 2


class Counts(NamedTuple):
    under_way: int
    tokens: float


def counts(served: Json) -> Counts | None:
    try:
        url = f"{client.address(served['host'], served['port'])}/metrics"
        text = client.fetch(url, key_file=layout.API_KEY if served["has_key"] else None, timeout=5).decode()
        gauges, counters = (
            re.findall(rf"(?m)^\w+:(?:{names})(?:{{.*}})? (\S+)", text) for names in (_UNDER_WAY, _DONE)
        )
        return Counts(int(sum(map(float, gauges))), sum(map(float, counters))) if gauges or counters else None
    except (OSError, OverflowError, ValueError):
        return None


def _path(name: str) -> str:
    return f"{layout.RUN}/{name}.json"


def _read(path: str) -> Json:
    with suppress(OSError, TypeError, ValueError):
        return dict(files.read_json(path))
    return {}


@contextmanager
def _state(wait: bool) -> Iterator[Json]:
    """When it was last used, and its counters then. Raises OSError while one of our own checks has it."""
    descriptor = os.open(layout.RUN, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        state = _read(_path("use"))
        try:
            yield state
        finally:
            with suppress(OSError):
                files.write_json(_path("use"), state, 0o600)
    finally:
        os.close(descriptor)


def _note(state: Json, now: Counts | None) -> None:
    """What cannot be seen counts as use."""
    if not now or now.under_way or now.tokens != state.get("tokens"):
        state.update(at=clock.steady(), tokens=now and now.tokens)


@contextmanager
def not_counted(served: Json) -> Iterator[None]:
    """For a request of our own."""
    if not served.get("idle"):
        yield
        return
    with _state(wait=True) as state:
        _note(state, now := counts(served))
        try:
            yield
        finally:
            until, earlier = time.monotonic() + SETTLE_SECONDS, None
            while (
                now and (now.under_way or now != earlier or now.tokens == state["tokens"]) and time.monotonic() < until
            ):
                time.sleep(0.2)
                earlier, now = now, counts(served)
            state["tokens"] = now and now.tokens
            _note(state, now)


def idle_for() -> int | None:
    """The trial's limit, once the server has been unused that long. It stays so, since other nodes may have left."""
    if not (served := _read(layout.ENDPOINT)):
        return _ask_the_head().get("idle")
    with suppress(OSError), _state(wait=False) as state:
        if served.get("idle") and "over" not in state:
            _note(state, counts(served))
            if clock.steady() - state["at"] >= served["idle"]:
                state.update(over=clock.steady(), idle=served["idle"])
        if "over" in state and (
            clock.steady() - state["over"] >= HEADS_DELAY or not system.is_running(layout.USE_UNIT)
        ):
            return int(state["idle"])
    return None


def under_way() -> int:
    if served := _read(layout.ENDPOINT):
        return now.under_way if (now := counts(served)) else 0
    return int(_ask_the_head().get("under_way", 0))


def _ask_the_head() -> Json:
    with suppress(OSError, LookupError, TypeError, ValueError):
        head = _read(_path("head"))
        with socket.create_connection((head["address"], head["port"]), timeout=8) as link:
            return {key: int(value) for key, value in json.loads(link.recv(256)).items() if value}
    return {}


def tell(address: str, port: int) -> None:
    """On the head, for ever. It reads nothing from whoever connects."""
    with socket.create_server((address, port)) as listener:
        while True:
            with suppress(OSError), listener.accept()[0] as link:
                link.sendall(json.dumps({"under_way": under_way(), "idle": _read(_path("use")).get("idle")}).encode())


def watch(is_head: bool, address: str | None, port: int, dry_run: bool) -> bool:
    """As the server is left in the nodes' care. `address` is the head's, if there are other nodes to tell."""
    entries = [Entry(kind="path", phase="stop", name=_path("use" if is_head else "head"))]
    entries += [Entry(kind="unit", phase="stop", name=layout.USE_UNIT, state="stopped")] * bool(is_head and address)
    with ledger.required() as book:
        changed = book.record("serve", entries, dry_run)
        if dry_run:
            return changed
        if not is_head:
            files.write_json(_path("head"), {"address": address, "port": port} if address else {}, 0o600)
            return changed
        files.remove(_path("use"))  # The idle time begins now.
        if address and not system.is_running(layout.USE_UNIT):
            unit = [
                f"--unit={layout.USE_UNIT}",
                "--description=sublet tells the other nodes whether the server is in use",
            ]
            system.run(
                ["systemd-run", "--quiet", "--collect", *unit, "/bin/sh", layout.COMMAND, "tell", address, str(port)]
            )
    return changed
