"""The server's own tokenizer and context. Each request has both vLLM's key and llama.cpp's for the same thing."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from .. import client
from .stream import Target

USUAL_CONTEXT = 2048


def _ask(target: Target, route: str, body: Any = None) -> Any:
    return json.loads(client.fetch(f"{target.url}/{route}", body, target.key_file, 60))


def context(target: Target) -> int:
    """Of one request."""
    with suppress(OSError, LookupError, TypeError, ValueError):
        model = _ask(target, "v1/models")["data"][0]
        if known := model["max_model_len"] if "max_model_len" in model else model["meta"].get("n_ctx"):
            return int(known)
        return int(_ask(target, "props")["default_generation_settings"]["n_ctx"])
    return USUAL_CONTEXT


def encode(target: Target, text: str, with_start: bool = True) -> tuple[list[int], int]:
    """The tokens, and the context. `with_start` adds what the model expects before any text."""
    body = {"model": target.model, "prompt": text, "content": text}
    try:
        reply = _ask(target, "tokenize", body | dict.fromkeys(("add_special_tokens", "add_special"), with_start))
        return list(map(int, reply["tokens"])), int(reply.get("max_model_len") or context(target))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise OSError(f"{target.url}/tokenize did not answer with tokens") from error


def decode(target: Target, tokens: list[int]) -> str:
    try:
        reply = _ask(target, "detokenize", {"model": target.model, "tokens": tokens})
        return str(reply["prompt"] if "prompt" in reply else reply["content"])
    except (LookupError, TypeError, ValueError) as error:
        raise OSError(f"{target.url}/detokenize did not answer with text") from error
