"""Measurements of the loan's own server, kept beside its log. docs/measuring.md describes the files."""

from __future__ import annotations

import fcntl
import json
import os
import re
import select
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .. import client, gpus, layout, logs, server, system
from ..findings import refusal
from . import passes, stream

FORMAT = 1
LAUNCHES, BENCHES, REQUESTS = "launches.jsonl", "benches.jsonl", "requests.jsonl"

_MEMORY_LINE = re.compile("Model loading took|Total CPU offloaded parameters|KV cache (memory|size):")
_INFERENCE_LINE = re.compile(r'"POST /(?!tokenize|detokenize)')
_PROMPT_COUNTER = re.compile(r"^vllm:prompt_tokens_total\S* (\S+)", re.MULTILINE)

Served = dict[str, Any]


def note_launch(served: Served, script: str, plan: Any, output_tokens: int) -> dict[str, Any] | None:
    """Once for each start of the server, as soon as it listens: what it runs with, and its cold request."""
    launch, known = _launch(), _path(served, LAUNCHES)
    if known.exists() and launch in known.read_text():
        return None
    names = []
    with suppress(OSError):
        names = [gpu["name"] for gpu in gpus.listing().values()]
    about = {
        "launch": launch,
        "at": round(time.time(), 3),
        "load_seconds": round(system.seconds_active(layout.SERVER_UNIT), 1),
        "script": Path(script).read_text(),
        "plan": plan,
        "head_gpus": names,
        "memory_lines": [line[:300] for line in logs.since_start(served["log"]) if _MEMORY_LINE.search(line)],
    }
    _append(served, LAUNCHES, [about])  # First, so that no later attempt takes itself for the first.
    target = _target(served, server.ANSWER_SECONDS)
    records = passes.run(target, 1, passes.PROMPT_TOKENS, output_tokens, _operator_is_gone)
    for record in records:
        phase = "cold" if _was_the_only_one(served, target, record) else "unproven"
        record.update(launch=launch, bench=None, phase=phase, number=1)
    _append(served, REQUESTS, records)
    return records[0] if records else None


def _was_the_only_one(served: Served, target: stream.Target, record: dict[str, Any]) -> bool:
    """By the server's own account: anyone may have asked it something since it began to listen."""
    if logged := sum(bool(_INFERENCE_LINE.search(line)) for line in logs.since_start(served["log"])):
        return logged == 1
    with suppress(OSError, ValueError):
        counts = _PROMPT_COUNTER.findall(client.fetch(f"{target.url}/metrics").decode())
        return bool(counts and sum(map(float, counts)) == record["prompt_tokens"])
    return False


def note_bench(served: Served, about: dict[str, Any]) -> None:
    _append(served, BENCHES, [{**about, "launch": _launch(), "at": round(time.time(), 3)}])


def run_pass(served: Served, names: dict[str, Any], load: dict[str, int]) -> list[dict[str, Any]]:
    with _alone(served):
        names = {**names, "launch": _launch()}
        records = [{**names, **each} for each in passes.run(_target(served), **load, abandoned=_operator_is_gone)]
        _append(served, REQUESTS, records)
    return records


def _target(served: Served, patience: float = stream.Target.patience) -> stream.Target:
    key_file = layout.API_KEY if served["has_key"] else None
    return stream.Target(client.address(served["host"], served["port"]), served["model"], key_file, patience)


def _launch() -> str:
    return system.unit(layout.SERVER_UNIT, "InvocationID").get("InvocationID", "")


def _path(served: Served, name: str) -> Path:
    return Path(served["log"]).with_name(name)


def _append(served: Served, name: str, records: Sequence[dict[str, Any]]) -> None:
    with open(_path(served, name), "a", encoding="utf-8") as file:
        file.write("".join(json.dumps({"format": FORMAT, **each}) + "\n" for each in records))


def _operator_is_gone() -> bool:
    """Nobody reads the module's output any more."""
    output = select.poll()
    output.register(1, 0)
    return bool(output.poll(0))


@contextmanager
def _alone(served: Served) -> Iterator[None]:
    descriptor = os.open(os.path.dirname(served["log"]), os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            message = "Another benchmark is sending requests, which would spoil both"
            raise refusal("bench-failed", message, "Run this again when it has ended.") from error
        yield
    finally:
        os.close(descriptor)
