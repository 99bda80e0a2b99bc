"""The requests of a recording. Each kind takes another path through an engine, and is judged by itself too."""

from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice

from sublet_node.records import Json

KINDS = {
    "prompt": "Within prompts",
    "generation": "Generating alone",
    "concurrent": "Generating four at once",
    "long": "After a long prompt",
}
STREAMS = 4
LONG_TOKENS = 4096
_SHARES = {"prompt": 0.12, "generation": 0.32, "concurrent": 0.44, "long": 0.12}
_OUTPUT_TOKENS, _CUTS = 16, 6
# Of a long prompt's first text, this much is said again at its end.
_REMINDER = 8

Tokens = list[int]


def of(start: Tokens, texts: Sequence[Tokens], context: int, positions: int) -> Iterator[Json]:
    """`start` is what the model expects before any text. A case's `group` names the cases that are not independent."""
    room = context - len(start) - 2 * _OUTPUT_TOKENS - 1
    numbered = cycle(enumerate(text[:room] for text in texts))

    def case(kind: str, number: int, prompt: Tokens, count: int) -> Json:
        return {"kind": kind, "group": number, "prompt": start + prompt, "count": count}

    def how_many(kind: str, each: int, least: int = 1) -> int:
        return max(least, round(positions * _SHARES[kind] / each))

    for kind, least in (("generation", 1), ("concurrent", STREAMS)):
        count = how_many(kind, _OUTPUT_TOKENS, least)
        tokens = min(_OUTPUT_TOKENS, max(4, round(positions * _SHARES[kind] / count)))
        for turn, (number, text) in enumerate(islice(numbered, count)):
            # A text that comes round again is cut elsewhere, or it would only repeat its positions.
            yield case(kind, number, text[: max(1, len(text) - 3 * (turn // len(texts)))], tokens)
    for turn, (number, text) in enumerate(islice(numbered, how_many("prompt", _CUTS))):
        cuts = {max(1, len(text) * cut // (_CUTS + 1) - turn // len(texts)) for cut in range(1, _CUTS + 1)}
        yield from (case("prompt", number, text[:cut], 1) for cut in sorted(cuts))
    for number in range(min(len(texts), how_many("long", 24))):
        # To go on as the first text did, the model must reach back over all the others.
        others = chain.from_iterable(cycle([*texts[number + 1 :], *texts[:number]] or texts))
        first, reminder = texts[number][: room // 4], texts[number][: min(_REMINDER, room // 4)]
        filler = islice(others, min(room, LONG_TOKENS) - len(first) - len(reminder))
        yield case("long", number, [*first, *filler, *reminder], min(24, max(8, positions // 8)))
