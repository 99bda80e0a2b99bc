"""Least-recently-used eviction within a byte budget: the rule of both the store and the replay."""

from collections import OrderedDict
from collections.abc import Sequence


class Lru:
    def __init__(self, sizes: Sequence[int], budget: int) -> None:
        self.sizes, self.free = sizes, budget
        self.held: OrderedDict[int, None] = OrderedDict()

    def request(self, keys: Sequence[int]) -> tuple[list[int], list[int]]:
        """The batch's misses, and what is evicted after it: some of the batch only if it exceeds the budget alone."""
        held, sizes, free = self.held, self.sizes, self.free
        missing, evicted = [], []
        for key in keys:
            if key in held:
                held.move_to_end(key)
            else:
                held[key] = None
                free -= sizes[key]
                missing.append(key)
        while free < 0:
            key, _ = held.popitem(False)
            free += sizes[key]
            evicted.append(key)
        self.free = free
        return missing, evicted
