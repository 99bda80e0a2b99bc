"""How soon generated tokens come back to an expert, whatever the cache."""

import numpy as np

from sublet.experts.routing import UNKNOWN, Routing

WINDOWS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
LAGS = (1, 2, 4, 8)


def working_set(routing: Routing) -> list[dict[str, float]]:
    """The distinct experts of a layer in a run of tokens, as a mean over every such run and every layer."""
    routes, tokens = routing.decoded, len(routing.decoded)
    token, layer, _ = np.nonzero(routes != UNKNOWN)
    key = layer * routing.experts + routes[routes != UNKNOWN]
    order = np.argsort(key, kind="stable")
    token, key = token[order], key[order]
    previous = np.where(key == np.roll(key, 1), np.roll(token, 1), -1)
    previous[0] = -1
    rows = []
    for window in (each for each in WINDOWS if each <= tokens):
        # A use is its expert's first in the windows that hold it and begin after the previous use.
        first_in = np.minimum(token, tokens - window) - np.maximum(previous, token - window)
        mean = int(first_in.clip(0).sum()) / (tokens - window + 1) / routing.layers
        chance = routing.experts * (1 - (1 - routing.top_k / routing.experts) ** window)
        rows.append({"window": window, "experts_per_layer": round(mean, 2), "uniform": round(chance, 2)})
    return rows


def lag_prefetch(routing: Routing) -> list[dict[str, float]]:
    """The share of a token's experts that the token `lag` before it, in the same answer, also used."""
    rows = []
    for lag in LAGS:
        right = total = 0
        for request in routing.requests:
            now, before = request.decoded[lag:], request.decoded[:-lag]
            known = now != UNKNOWN
            right += int(((now[..., None] == before[..., None, :]).any(-1) & known).sum())
            total += int(known.sum())
        if total:
            chance = 100 * routing.top_k / routing.experts
            rows.append({"lag": lag, "accuracy_pct": round(100 * right / total, 2), "uniform_pct": round(chance, 2)})
    return rows
