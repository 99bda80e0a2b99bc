"""Which experts each token used, and the batches in which a cache is asked for them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]
# In the place of an expert's number: a slot that the source did not record.
UNKNOWN = -1


class Request(NamedTuple):
    routes: Ids  # by token, layer and slot
    prompt_tokens: int

    @property
    def decoded(self) -> Ids:
        return self.routes[self.prompt_tokens :]


class Batch(NamedTuple):
    """One layer's distinct experts for a whole prompt, or for one generated token."""

    decode: bool
    layer: int
    keys: list[int]  # layer * experts per layer + expert


@dataclass(frozen=True)
class Routing:
    model: str
    experts: int  # per layer
    requests: list[Request]
    expert_bytes: list[int] | None = None  # by layer; vLLM does not say
    dense_bytes: int = 0
    measured: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def decoded(self) -> Ids:
        return np.concatenate([request.decoded for request in self.requests])

    @property
    def layers(self) -> int:
        return int(self.decoded.shape[1])

    @property
    def top_k(self) -> int:
        return int(self.decoded.shape[2])

    @cached_property
    def sizes(self) -> list[int]:
        """By key. Experts of unknown size count as one each."""
        return [size for size in self.expert_bytes or [1] * self.layers for _ in range(self.experts)]

    @cached_property
    def batches(self) -> list[Batch]:
        return [batch for request in self.requests for batch in self._batches(request)]

    def _batches(self, request: Request) -> Iterator[Batch]:
        routes, prompt = request
        keys = np.where(routes == UNKNOWN, UNKNOWN, routes + np.arange(self.layers)[:, None] * self.experts)
        prefill = keys[:prompt].swapaxes(0, 1).reshape(self.layers, -1)
        for step, layers in enumerate([prefill.tolist(), *keys[prompt:].tolist()]):
            for layer, used in enumerate(layers):
                distinct = dict.fromkeys(used)
                distinct.pop(UNKNOWN, None)
                if distinct:
                    yield Batch(step > 0, layer, list(distinct))

    def at_random(self) -> "Routing":
        """The same requests if every router drew its experts uniformly. Seeded, so a report can be repeated."""
        random, requests = np.random.default_rng(0), []
        for routes, prompt_tokens in self.requests:
            drawn = np.empty_like(routes)
            # Floyd's sampling without replacement, for every token and layer at once.
            for slot, highest in enumerate(range(self.experts - self.top_k, self.experts)):
                pick = random.integers(highest + 1, size=routes.shape[:2])
                drawn[..., slot] = np.where((drawn[..., :slot] == pick[..., None]).any(-1), highest, pick)
            requests.append(Request(np.where(routes == UNKNOWN, UNKNOWN, drawn), prompt_tokens))
        return replace(self, requests=requests)
