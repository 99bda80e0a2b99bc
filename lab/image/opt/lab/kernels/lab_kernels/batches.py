"""The bookkeeping that vLLM 0.36.0 compiles, in plain PyTorch and without speculation.

`rows` gives each request of a batch its row in the runner's state, and `starts` says where its tokens begin.
"""

from collections.abc import Iterator
from typing import Any

import torch


def _requests(rows: Any, starts: Any) -> Iterator[tuple[int, slice]]:
    edges = starts.tolist()
    return ((row, slice(edges[number], edges[number + 1])) for number, row in enumerate(rows.tolist()))


def gather_blocks(table: Any, out: Any, rows: Any, counts: Any, _padded: int) -> None:
    for number, row in enumerate(rows.tolist()):
        out[number, : counts[row]] = table[row, : counts[row]]


def map_slots(table: Any, out: Any, rows: Any, starts: Any, positions: Any, size: int, is_on: bool, pad: int) -> None:
    out.fill_(pad)
    for row, own in _requests(rows, starts) if is_on else ():
        out[own] = table[row, positions[own] // size].long() * size + positions[own] % size


def take_prompts(out: Any, _next: Any, rows: Any, starts: Any, tokens: Any, prompt_lengths: Any, done: Any) -> None:
    for row, own in _requests(rows, starts):
        if done[row] < prompt_lengths[row]:
            out[own] = tokens[row, done[row] : done[row] + own.stop - own.start]


def number_tokens(rows: Any, starts: Any, done: Any, positions: Any, lengths: Any) -> None:
    lengths.zero_()
    for number, (row, own) in enumerate(_requests(rows, starts)):
        lengths[number] = done[row] + own.stop - own.start
        positions[own] = torch.arange(int(done[row]), int(lengths[number]))


def take_sampled(out: Any, rows: Any, last: Any, starts: Any, lengths: Any, prompt_lengths: Any, *_: Any) -> Any:
    """Gives the places whose logits are wanted."""
    for number, (row, own) in enumerate(_requests(rows, starts)):
        if lengths[number] > prompt_lengths[row]:
            out[own.stop - 1] = int(last[row])
    return starts[1 : len(rows) + 1].long() - 1


def advance(
    rows: Any,
    done: Any,
    last: Any,
    seen: Any,
    sampled: Any,
    counts: Any,
    _rejected: Any,
    starts: Any,
    tokens: Any,
    totals: Any,
) -> None:
    for number, row in enumerate(rows.tolist()):
        if row >= 0 and counts[number]:
            last[row] = tokens[row, totals[row]] = token = int(sampled[number, 0])
            totals[row] += 1
            if seen is not None:
                seen[row, token] += 1
        if row >= 0 and starts is not None:
            done[row] += starts[number + 1] - starts[number]


def sample(logits: Any, rows: Any, temperatures: Any, seeds: Any, positions: Any, must_scale: bool, *_: Any) -> Any:
    chosen = logits.argmax(-1)
    for number, row in enumerate(rows.tolist()):
        if temperature := float(temperatures[row]):
            random = torch.Generator().manual_seed(hash((int(seeds[row]), int(positions[number]))))
            odds = (logits[number].float() / (temperature if must_scale else 1)).softmax(-1)
            chosen[number] = int(torch.multinomial(odds, 1, generator=random))
    return chosen
