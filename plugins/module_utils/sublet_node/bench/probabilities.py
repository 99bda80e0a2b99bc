"""The server's likeliest tokens at each position, as it generates or as it follows another server's tokens."""

from __future__ import annotations

import json
import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from .. import client
from .stream import Target

Top = list[tuple[int, float]]  # tokens with their log probabilities, the likeliest first

# vLLM's usual max-logprobs.
TOP = 20
# What a server generates after it has left the other's path is wasted.
STRIDE = 8


def _generate(target: Target, prompt: list[int], count: int) -> list[tuple[int, Top]]:
    """Greedily, until the model ends. llama.cpp leaves out a token that is half a character, so it ends there."""
    body = {"model": target.model, "prompt": prompt, "max_tokens": count, "temperature": 0, "logprobs": TOP}
    body["return_tokens_as_token_ids"] = True
    url = f"{target.url}/v1/completions"
    try:
        reply = json.loads(client.fetch(url, body, target.key_file, target.patience))
        found = _positions(reply["choices"][0]["logprobs"] or {"content": []})
        is_whole = len(found) >= reply["usage"]["completion_tokens"]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise OSError(f"{url} does not give log probabilities by token id") from error
    if is_whole or count == 1:
        return found[:count]
    first = _generate(target, prompt, 1)
    return first and first + _generate(target, [*prompt, first[0][0]], count - 1)


def _positions(logprobs: dict[str, Any]) -> list[tuple[int, Top]]:
    """llama.cpp answers in the shape of a chat."""
    if "content" in logprobs:
        pairs = [(e["id"], {one["id"]: one["logprob"] for one in e["top_logprobs"]}) for e in logprobs["content"]]
    else:
        tops = ({_id(name): value for name, value in top.items()} for top in logprobs["top_logprobs"])
        pairs = list(zip(map(_id, logprobs["tokens"]), tops))
    return [(token, _sorted(top)) for token, top in pairs]


def _id(name: str) -> int:
    return int(name.partition("token_id:")[2])


def _sorted(top: dict[int, float | None]) -> Top:
    """A broken server's NaN counts as no probability at all."""
    known = [(token, round(value, 5)) for token, value in top.items() if value is not None and math.isfinite(value)]
    return sorted(known, key=lambda each: -each[1])[:TOP]


def record(target: Target, prompt: list[int], count: int) -> dict[str, Any]:
    found = _generate(target, prompt, count)
    return {"output": [token for token, _ in found], "top": [top for _, top in found]}


def follow(target: Target, prompt: list[int], output: list[int]) -> list[Top | None]:
    """At each position of `output`. Where the server would choose another token, it is put back on the path."""
    found: list[Top | None] = []
    while (at := len(found)) < len(output):
        generated = _generate(target, prompt + output[:at], min(STRIDE, len(output) - at))
        for (token, top), wanted in zip(generated, output[at:]):
            found.append(top)
            if token != wanted:
                break
        found += [None] * (not generated)
    return found


def follow_all(target: Target, cases: list[dict[str, Any]], streams: int) -> list[list[Top | None]]:
    with ThreadPoolExecutor(streams) as pool:
        return list(pool.map(partial(follow, target), *zip(*((each["prompt"], each["output"]) for each in cases))))
