"""Paged attention in plain PyTorch. A cache is shaped [blocks, KV heads, block size, head size]."""

from typing import Any

import torch


def map_slots(
    tokens: int,
    _most: int,
    starts: Any,
    positions: Any,
    table: Any,
    _stride: int,
    size: int,
    out: Any,
    **_: Any,
) -> None:
    request_of_token = torch.repeat_interleave(starts.diff().long())
    position = positions[:tokens]
    out[:tokens] = table[request_of_token, position // size].long() * size + position % size


def store(key: Any, value: Any, key_cache: Any, value_cache: Any, slots: Any, _isa: str, **_: Any) -> None:
    slots = slots[slots >= 0]  # The rest is padding.
    for new, cache in ((key, key_cache), (value, value_cache)):
        size = cache.shape[2]
        cache[slots // size, :, slots % size] = new[: len(slots)]


def _gather(cache: Any, blocks: Any, length: int) -> Any:
    used = blocks[: -(-length // cache.shape[2])].long()
    return cache[used].transpose(0, 1).flatten(1, 2)[None, :, :length]


def attend(**call: Any) -> None:
    if not call["causal"] or call["softcap"] or call["alibi_slopes"] is not None or call["s_aux"] is not None:
        raise NotImplementedError("The lab's kernels do plain causal attention only")
    starts, window = call["query_start_loc"].tolist(), call["sliding_window"]
    window = window[0] if isinstance(window, tuple) else window - 1  # How far back a token sees; if negative, all.
    for request, length in enumerate(call["seq_lens"].tolist()):
        new = slice(starts[request], starts[request + 1])
        query, blocks = call["query"][new], call["block_table"][request]
        distance = torch.arange(length - len(query), length)[:, None] - torch.arange(length)
        visible = (distance >= 0) & (distance <= (window if window >= 0 else length))
        attended = torch.nn.functional.scaled_dot_product_attention(
            query.transpose(0, 1)[None],
            _gather(call["key_cache"], blocks, length),
            _gather(call["value_cache"], blocks, length),
            visible,
            scale=call["scale"],
            enable_gqa=True,
        )
        call["output"][new] = attended[0].transpose(0, 1)
