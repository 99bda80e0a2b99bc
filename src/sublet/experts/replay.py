"""A trace, played against a cache policy at one budget."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sublet.experts.lru import Lru
from sublet.experts.routing import Routing

# For each batch in turn: its misses, and what is evicted after it.
Steps = Iterator[tuple[list[int], list[int]]]
Policy = Callable[[Routing, int], Steps]


class Outcome(NamedTuple):
    lookups: int
    faults: int
    bytes_read: int
    decode_lookups: int
    decode_faults: int
    decode_bytes_read: int
    max_resident_per_layer: int


def lru(routing: Routing, budget: int) -> Steps:
    cache = Lru(routing.sizes, budget)
    return (cache.request(batch.keys) for batch in routing.batches)


def layer_lru(routing: Routing, budget: int) -> Steps:
    """Every layer has room for the same number of experts."""
    sizes = routing.sizes[:: routing.experts]
    caches = [Lru(routing.sizes, budget // sum(sizes) * size) for size in sizes]
    return (caches[batch.layer].request(batch.keys) for batch in routing.batches)


def hot_set(routing: Routing, budget: int) -> Steps:
    """The experts that this very trace uses most stay once read. The others are never kept."""
    hot, held = set(), set[int]()
    for key, _ in Counter(key for batch in routing.batches for key in batch.keys).most_common():
        if routing.sizes[key] <= budget:
            budget -= routing.sizes[key]
            hot.add(key)
    for batch in routing.batches:
        missing = [key for key in batch.keys if key not in held]
        held.update(hot.intersection(missing))
        yield missing, [key for key in missing if key not in hot]


def belady(routing: Routing, budget: int) -> Steps:
    """Evicts the expert whose next use is furthest off, even one that was just read."""
    sizes, batches, count = routing.sizes, routing.batches, len(routing.sizes)
    # A use's rank is -(next batch * count + key): one integer is much quicker in a heap than a pair.
    upcoming, ranks = [-(len(batches) * count + key) for key in range(count)], []
    for position in reversed(range(len(batches))):
        for key in reversed(batches[position].keys):
            ranks.append(upcoming[key])
            upcoming[key] = -(position * count + key)
    held = [False] * count
    # A hit leaves its old rank here. That lies in the past, so it never comes before a held expert's.
    furthest: list[int] = []
    for batch in batches:
        missing, evicted = [], []
        for key in batch.keys:
            heapq.heappush(furthest, ranks.pop())
            if not held[key]:
                held[key] = True
                budget -= sizes[key]
                missing.append(key)
        while budget < 0:
            key = -heapq.heappop(furthest) % count
            held[key] = False
            budget += sizes[key]
            evicted.append(key)
        yield missing, evicted


def replay(routing: Routing, policy: Policy, budget: int) -> Outcome:
    """From an empty cache, which lasts from one request to the next."""
    lookups, faults, read = [0, 0], [0, 0], [0, 0]  # in prefill, and in decode
    experts, sizes = routing.experts, routing.sizes
    resident, most = [0] * routing.layers, 0
    for (decode, layer, keys), (missing, evicted) in zip(routing.batches, policy(routing, budget), strict=True):
        lookups[decode] += len(keys)
        if missing:
            faults[decode] += len(missing)
            read[decode] += len(missing) * sizes[keys[0]]
            resident[layer] += len(missing)
            for key in evicted:
                resident[key // experts] -= 1
            if resident[layer] > most:
                most = resident[layer]
    return Outcome(sum(lookups), sum(faults), sum(read), lookups[True], faults[True], read[True], most)
