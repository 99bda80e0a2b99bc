"""Measurements of the loan's own server, kept beside its log. docs/how-to/measure.md describes the files."""

from __future__ import annotations

import fcntl
import json
import os
import select
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .. import client, layout, system
from ..findings import Refusal, refusal
from ..ledger import ledger
from ..machine import gpus
from ..serving import logs, server
from . import passes, prompts, stream, witness

FORMAT = 1
LAUNCHES, BENCHES, REQUESTS = "launches.jsonl", "benches.jsonl", "requests.jsonl"
LAUNCHERS = "launchers.jsonl"

Served = dict[str, Any]


def note_launch(served: Served, script: str, trial: Any, output_tokens: int, limit: float) -> None:
    """Once for each start of the server, as soon as it listens: what it runs with, and its cold request."""
    if this_launch(served):
        return
    names = []
    with suppress(OSError):
        names = [gpu["name"] for gpu in gpus.listing().values()]
    target = target_of(served, max(server.ANSWER_SECONDS, limit - system.seconds_active(layout.SERVER_UNIT)))
    is_fresh = not (witness.logged_requests(served["log"]) or witness.prompt_tokens(target))
    about = {
        "launch": _launch(),
        "at": round(time.time(), 3),
        "seconds_since_start": round(system.seconds_active(layout.SERVER_UNIT), 1),
        "script": Path(script).read_text(),
        "name": _trial_name(),
        "trial": trial,
        "head_gpus": names,
        "memory_lines": _memory_lines(served["log"], served.get("memory_lines", [])),
    }
    # A full disk or a short context costs the figure, and not the trial.
    with suppress(OSError, Refusal):
        _append(served, LAUNCHES, [about])  # First, so that no later attempt takes itself for the first.
        if is_fresh and output_tokens > 0:
            for record in passes.run(target, 1, passes.PROMPT_TOKENS, output_tokens, _operator_is_gone):
                phase = "cold" if _was_the_only_one(served, target, record) else "unproven"
                names_of = {"launch": about["launch"], "bench": None, "phase": phase, "number": 1}
                _append(served, REQUESTS, [{**names_of, **record}])


def _memory_lines(log: str, marks: Sequence[str]) -> list[str]:
    return [line[:300] for line in logs.from_start(log) if any(each in line for each in marks)]


def _trial_name() -> str | None:
    book = ledger.read()
    return book.loan["trial"] if book else None


def launchers(loan: str, marks: Sequence[str]) -> list[dict[str, Any]]:
    """By their scripts, which go with the server. An earlier one's logs stay."""
    return [
        {
            "name": script.stem,
            "script": script.read_text(),
            "memory_lines": _memory_lines(f"{layout.LOGS}/{loan}/{script.stem}.log", marks),
        }
        for script in sorted(Path(layout.RUN).glob("serve*.sh"), key=lambda path: (len(path.name), path))
    ]


def note_launchers(served: Served, by_node: dict[str, Any]) -> None:
    with suppress(OSError):
        if not this_launch(served, LAUNCHERS):
            _append(served, LAUNCHERS, [{"launch": _launch(), "nodes": by_node}])


def _was_the_only_one(served: Served, target: stream.Target, record: dict[str, Any]) -> bool:
    """Anyone may have asked it something meanwhile. One account must say that nobody did, and neither deny it."""
    logged, counted = witness.logged_requests(served["log"]), witness.prompt_tokens(target)
    accounts = ([logged == 1] if logged else []) + ([] if counted is None else [counted == record["prompt_tokens"]])
    return bool(accounts) and all(accounts)


def this_launch(served: Served, name: str = LAUNCHES) -> dict[str, Any] | None:
    launch = _launch()
    with suppress(OSError):
        for line in _path(served, name).read_text().splitlines():
            with suppress(ValueError):
                if (record := json.loads(line))["launch"] == launch:
                    return dict(record)
    return None


def check(served: Served, load: dict[str, int]) -> None:
    """Before anything is started for a benchmark."""
    with alone(served):
        found = server.state()
    if found["state"] != "serving":
        message = f"The server cannot be measured: {found.get('problem') or 'it is still loading'}"
        raise refusal("bench-failed", message, "Run invoke trial.bringup.")
    prompts.make(target_of(served), 0, load["prompt_tokens"], load["output_tokens"])


def note_bench(served: Served, about: dict[str, Any]) -> None:
    _append(served, BENCHES, [{**about, "name": _trial_name(), "launch": _launch(), "at": round(time.time(), 3)}])


def run_pass(served: Served, names: dict[str, Any], load: dict[str, int]) -> list[dict[str, Any]]:
    with alone(served):
        launch, target = _launch(), target_of(served)
        before = witness.prompt_tokens(target)
        records = passes.run(target, load["streams"], load["prompt_tokens"], load["output_tokens"], _operator_is_gone)
        after, ours = witness.prompt_tokens(target), [each["prompt_tokens"] for each in records]
        shared = None if before is None or after is None or None in ours else after - before > sum(ours)
        records = [{"launch": launch, **names, **each, "shared": shared} for each in records]
        _append(served, REQUESTS, records)
    return records


def target_of(served: Served, patience: float = stream.Target.patience) -> stream.Target:
    key_file = layout.API_KEY if served["has_key"] else None
    return stream.Target(client.address(served["host"], served["port"]), served["model"], key_file, patience)


def _launch() -> str:
    return system.unit(layout.SERVER_UNIT, "InvocationID").get("InvocationID", "")


def _path(served: Served, name: str) -> Path:
    return Path(served["log"]).with_name(name)


def _append(served: Served, name: str, records: Sequence[dict[str, Any]]) -> None:
    with open(os.open(_path(served, name), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "w") as file:
        file.write("".join(json.dumps({"format": FORMAT, **each}) + "\n" for each in records))


def _operator_is_gone() -> bool:
    """Nobody reads the module's output any more."""
    output = select.poll()
    output.register(1, 0)
    return bool(output.poll(0))


@contextmanager
def alone(served: Served) -> Iterator[None]:
    descriptor = os.open(os.path.dirname(served["log"]), os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            message = "Another measurement is sending requests, which would spoil both"
            raise refusal("bench-failed", message, "Run this again when it has ended.") from error
        yield
    finally:
        os.close(descriptor)
