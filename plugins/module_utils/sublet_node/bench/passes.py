"""A pass: some streams, begun together."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from . import prompts, stream

PROMPT_TOKENS, OUTPUT_TOKENS = 64, 128


def run(
    target: stream.Target, streams: int, prompt_tokens: int, output_tokens: int, abandoned: Callable[[], bool] = bool
) -> list[dict[str, Any]]:
    """Nothing if it is abandoned. Its requests then end with this process."""
    sent = [prompts.make(target, number, prompt_tokens, output_tokens) for number in range(streams)]
    records: dict[int, dict[str, Any]] = {}
    together = threading.Barrier(streams)

    def send(number: int) -> None:
        together.wait()
        records[number] = {"stream": number, **stream.request(target, sent[number], output_tokens)}

    threads = [threading.Thread(target=send, args=(number,), daemon=True) for number in range(streams)]
    for thread in threads:
        thread.start()
    for thread in threads:
        while thread.is_alive():
            if abandoned():
                return []
            thread.join(1)
    return [records[number] for number in range(streams)]
