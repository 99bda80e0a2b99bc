"""Prompts of a given length. They are prose, since random tokens would reach a model's experts unlike real ones."""

from __future__ import annotations

import secrets
from itertools import cycle, islice

from ..findings import refusal
from . import tokenizer
from .stream import Target

SENTENCES = (
    "The ferry left the harbour before dawn, and the passengers watched the lights of the town grow small.",
    "To sort a list that does not fit in memory, split it into runs, sort each one, and merge them from disk.",
    "Bread rises because yeast turns sugar into gas, which the gluten in the dough then traps.",
    "The council met on Tuesday to decide whether the old bridge should be repaired or replaced.",
    "A prime number has exactly two divisors, and Euclid showed that there is no largest one.",
    "She tuned the violin by ear, played the opening bars twice, and asked the pianist to slow down.",
    "When interest rates rise, borrowing costs more, so firms put off building and households spend less.",
    "Glaciers carve wide valleys, and leave ridges of gravel behind them when the climate warms.",
)


def make(target: Target, stream: int, prompt_tokens: int, output_tokens: int) -> str | list[int]:
    """It begins with a number of its own, so no cached prefix matches even where `cache_salt` is ignored."""
    first = stream % len(SENTENCES)
    words = cycle(" ".join(SENTENCES[first:] + SENTENCES[:first]).split())
    text = " ".join([f"{secrets.randbelow(10**8):08}.", *islice(words, prompt_tokens)])
    try:
        tokens, context = tokenizer.encode(target, text)
    except OSError:
        return text  # about that long; the record has the server's own count
    if prompt_tokens + output_tokens > context:
        message = f"{prompt_tokens} tokens of prompt and {output_tokens} of output exceed the context of {context}"
        raise refusal("bad-argument", message, "Ask for fewer, or raise max-model-len or ctx-size.")
    return tokens[:prompt_tokens]
