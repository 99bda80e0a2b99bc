"""The server's own accounts of what it has been asked since it started. Either can be switched off."""

from __future__ import annotations

import re

from .. import client
from ..serving import logs
from .stream import Target

_INFERENCE_LINE = re.compile(r'"POST /(?!tokenize|detokenize)')
_PROMPT_COUNTER = re.compile(r"^\w+:prompt_tokens_total(?:\{.*\})? (\S+)", re.MULTILINE)


def logged_requests(log: str) -> int:
    return sum(bool(_INFERENCE_LINE.search(line)) for line in logs.since_start(log))


def prompt_tokens(target: Target) -> float | None:
    try:
        counts = _PROMPT_COUNTER.findall(client.fetch(f"{target.url}/metrics", key_file=target.key_file).decode())
        return sum(map(float, counts)) if counts else None
    except (OSError, ValueError):
        return None
