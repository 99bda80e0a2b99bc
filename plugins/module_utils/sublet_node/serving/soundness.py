"""Whether a server that gives the known answer is still right with a long prompt, and with several at once.

Each prompt says the known answer and some words of its own three times, and then begins to again. Any language model
goes on with the same words. That takes decoding, where CUDA graphs are used, and shows if requests get mixed up.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

from ..bench import prompts
from ..findings import Refusal, refusal
from ..records import Json

Ask = Callable[[str, int], str]

OWN_WORDS = ("river stone apple", "window garden horse", "silver mountain bread", "candle forest table")
LONG_TOKENS = 4096
# The filler has about 1.2 tokens a word in large vocabularies. This leaves room for small ones.
TOKENS_PER_WORD = 1.6
FIX = "Do not trust this configuration. Try enforce-eager: true, another attention-backend, or kv-cache-dtype: auto."


def check(ask: Ask, known: Json, answer: str, context: int, long: bool = True) -> None:
    """`answer` is what the server said to the known prompt by itself. Without `long`, every prompt is short."""
    prompt, expect = known["prompt"], known["expect"].casefold()
    good = answer[: answer.casefold().index(expect) + len(expect)]
    lines = [f"{prompt}{good} {words}\n" for words in OWN_WORDS]
    short = [line * 3 + prompt for line in lines]
    most = len(good.split()) + 2 * len(OWN_WORDS[0].split()) + 2
    spare = min(context, LONG_TOKENS) - most - max(map(len, short)) // 2
    if spare < 0:
        return
    filler = " ".join(islice(cycle(" ".join(prompts.SENTENCES).split()), int(spare / TOKENS_PER_WORD)))
    asked = [f"{filler}\n\n" * long + short[0], *short[1:]]
    with ThreadPoolExecutor(len(asked)) as pool:
        answers = list(pool.map(lambda each: ask(each, most), asked))
    # The short ones first: if they fail too, the length is not the cause.
    for number, said in reversed(list(enumerate(answers))):
        lacking = next((word for word in OWN_WORDS[number].split() if word not in said), None)
        # A model that would not say that word even within one pass over a short prompt cannot be held to it.
        up_to_it = lines[number] * 3 + lines[number].rpartition(f" {lacking}")[0]
        if expect not in said.casefold() or (lacking and lacking in ask(up_to_it, 2)):
            how = "several requests at once" if number or not long else f"a prompt of {len(asked[0].split()):,} words"
            raise _wrong(how, said, lines[number][len(prompt) :].strip())


def _wrong(how: str, said: str, wanted: str) -> Refusal:
    message = f"The server gives the known answer by itself, but with {how} it said {said!r} and not {wanted!r}"
    return refusal("wrong-answer", message, FIX)
