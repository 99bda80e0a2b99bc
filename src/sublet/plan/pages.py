"""The KV cache as vLLM lays it out: layers in groups, each of which takes blocks from one pool."""

from collections import defaultdict
from math import ceil
from typing import NamedTuple

from sublet.plan import cache
from sublet.plan.cache import Holding
from sublet.plan.model import Model
from sublet.plan.settings import Settings

_COMPRESSED_BLOCK, _COMPRESSED_ALIGNMENT = 256, 576


class Pool(NamedTuple):
    """Bytes on each GPU of a stage."""

    per_token: int
    per_request: int
    state_block: int = 0  # what a running sequence needs at the least, if the model has recurrent layers


def of(model: Model, settings: Settings, layers: range) -> Pool:
    if any(cache.kind(model, index) == "compressed" for index in layers):
        return _compressed(model, settings, layers)
    # The layers of the whole model are grouped, and each stage then keeps its own.
    alike: dict[Holding, list[bool]] = defaultdict(list)
    for index in range(len(model.layers)):
        for holding in cache.holdings(model, settings, index):
            alike[holding if settings.groups_layers else holding._replace(window=0)].append(index in layers)
    for holding in cache.of_drafter(model, settings):
        alike[holding].append(layers.stop == len(model.layers))
    block = settings.block_tokens or (64 if any(each.kind == "latent" for each in alike) else 16)
    if len(alike) > 1 and any(each.window or each.kind in cache.STATES for each in alike):
        return _hybrid(model, settings, alike, block)
    pool = Pool(0, 0)
    for holding, here in alike.items():
        size = holding.size * sum(here)
        if holding.kind in cache.STATES:
            return Pool(0, size * _blocks(model, settings, holding, 1), size)
        request = size * block * _blocks(model, settings, holding, block)
        pool = Pool(pool.per_token + size // settings.context_ways, pool.per_request + request)
    return pool


def _hybrid(model: Model, settings: Settings, alike: dict[Holding, list[bool]], block: int) -> Pool:
    """Every group has as many layers, and every layer pages of one size. What a group lacks is padding."""
    widest = max((each.size for each in alike if each.kind not in cache.STATES), default=0) or 1
    state = max((each.size for each in alike if each.kind in cache.STATES), default=0)
    page = widest * block * max(1, ceil(state / (widest * block)))
    fewest, most = min(map(len, alike.values())), max(map(len, alike.values()))
    in_a_group = most if most < 1.5 * fewest else fewest
    depth, blocks, blocks_per_token = 0, 0, 0.0
    for holding, here in alike.items():
        groups, tokens = ceil(len(here) / in_a_group), page // max(1, holding.size)
        depth = max(depth, *(sum(here[group::groups]) for group in range(groups)))
        blocks += groups * _blocks(model, settings, holding, tokens)
        blocks_per_token += 0 if holding.kind in cache.STATES else groups / tokens / settings.context_ways
    return Pool(round(blocks_per_token * depth * page), blocks * depth * page, depth * page * bool(state))


def _blocks(model: Model, settings: Settings, holding: Holding, tokens_in_block: int) -> int:
    if holding.kind in cache.STATES:
        return 1 + settings.caches_states + settings.draft_tokens
    # A window need not begin where a block does.
    return ceil(cache.tokens_held(model, settings, holding) / tokens_in_block) + (holding.kind == "sliding")


def _compressed(model: Model, settings: Settings, layers: range) -> Pool:
    """DeepSeek V4. Beside its compressed tokens, a layer has a sliding window and its compressors' 32-bit inputs."""
    config, block = model.config, settings.block_tokens or _COMPRESSED_BLOCK
    ratios = [config.compression(index) for index in layers]
    windows = len(layers) + config.size("draft_layers") * settings.drafts_with_mtp * (layers.stop == config.layers)
    kinds = sorted(set(ratios) - {0})
    entries = [(ratio, cache.compressed_entry(model, settings)) for ratio in kinds]
    entries += [(4, cache.indexer_entry(model))] * (4 in kinds)
    page = sum(ceil(block // ratio * size / _COMPRESSED_ALIGNMENT) * _COMPRESSED_ALIGNMENT for ratio, size in entries)
    page = page or block // 4 * cache.compressed_entry(model, settings)
    groups = len(kinds) or 1
    depth = max([ceil(windows / groups), *map(ratios.count, kinds)])

    def sliding(window: int, tokens_in_block: int) -> int:
        return _blocks(model, settings, Holding("sliding", 0, window - 1), tokens_in_block)

    blocks = _blocks(model, settings, Holding("full", 0), block) + groups * sliding(config.size("sliding"), 64)
    blocks += sum(sliding(8, 4) if ratio == 4 else sliding(ratio, 8) for ratio in kinds)
    return Pool(depth * page // block // settings.context_ways, depth * page * blocks)
