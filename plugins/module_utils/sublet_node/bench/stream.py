"""One streamed completion, timed."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .. import client

KEPT_CHARACTERS = 400


@dataclass(frozen=True)
class Target:
    url: str
    model: str
    key_file: str | None = None
    patience: float = 600  # seconds of silence


def request(target: Target, prompt: str | list[int], output_tokens: int) -> dict[str, Any]:
    """Never raises: a failure is the record's `error`. What the server did not say stays None."""
    body = {
        "model": target.model,
        "prompt": prompt,
        "max_tokens": output_tokens,
        "temperature": 0,
        "ignore_eos": True,
        "cache_salt": secrets.token_hex(16),
        "cache_prompt": False,  # llama.cpp's way of saying so
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    url, reply, error = f"{target.url}/v1/completions", _Reply(), None
    # Far more than any server needs: at the usual patience, 30 s and 4 KiB for each token.
    in_all, most_bytes = target.patience * (1 + output_tokens / 20), (1 << 20) + (output_tokens << 12)
    at, started = time.time(), time.perf_counter()
    try:
        with client.opened(url, body, target.key_file, target.patience, in_all, most_bytes) as response:
            reply.read(response)
    except OSError as failure:
        error = str(failure)[:KEPT_CHARACTERS]
    arrivals = reply.arrivals
    return {
        "at": round(at, 6),
        "seconds": round((time.perf_counter() if error else arrivals[-1]) - started, 6),
        "first_token": round(arrivals[0] - started, 6) if arrivals else None,
        "gaps": [round(later - earlier, 6) for earlier, later in zip(arrivals, arrivals[1:])],
        "prompt_tokens": reply.usage.get("prompt_tokens"),
        "output_tokens": reply.usage.get("completion_tokens"),
        "cached_tokens": (reply.usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
        "text": "".join(reply.texts)[:KEPT_CHARACTERS],
        "error": error,
    }


class _Reply:
    def __init__(self) -> None:
        self.arrivals: list[float] = []
        self.texts: list[str] = []
        self.usage: dict[str, Any] = {}

    def read(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            now = time.perf_counter()
            field, _, value = line.partition(b":")
            if field != b"data":
                continue
            if value.strip() == b"[DONE]":
                if not self.arrivals:
                    raise OSError("the stream ended with no token")
                return
            try:
                self._take(json.loads(value), now)
            except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
                raise OSError(f"the stream holds {value.strip()[:100]!r}") from error
        raise OSError("the stream broke off" if self.arrivals else "the server did not stream")

    def _take(self, chunk: dict[str, Any], now: float) -> None:
        if failure := chunk.get("error") or (chunk.get("object") == "error" and chunk):
            said = failure.get("message", failure) if isinstance(failure, dict) else failure
            raise OSError(f"error in the stream: {said}")
        self.usage = dict(chunk.get("usage") or self.usage)
        for choice in chunk.get("choices") or []:
            if choice.get("finish_reason") in ("abort", "error"):
                raise OSError(f"the server ended the stream with {choice['finish_reason']}")
            counted = self.usage.get("completion_tokens")
            if choice.get("finish_reason") and not choice["text"] and counted and counted <= len(self.arrivals):
                continue  # llama.cpp ends with a chunk that has no token.
            self.arrivals.append(now)
            self.texts.append(str(choice["text"] or ""))
