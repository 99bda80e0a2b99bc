"""The report on a trace: hit rates against budget, reuse, and a verdict."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from sublet.experts import MIB, replay, reuse
from sublet.experts.routing import Routing
from sublet_node.system import amount

# Of all the experts' bytes, where no budgets are given.
SHARES = (0.05, 0.1, 0.25, 0.5, 0.75)
POLICIES: dict[str, replay.Policy] = {
    "lru": replay.lru,
    "layer_lru": replay.layer_lru,
    "hot_set": replay.hot_set,
    "belady": replay.belady,
    "uniform": replay.lru,  # on random routing
}
LABELS = {
    "lru": "LRU",
    "layer_lru": "Per-layer LRU",
    "hot_set": "Hot set",
    "belady": "Optimum",
    "uniform": "Random routing",
}
Row = dict[str, Any]


class Machine(NamedTuple):
    memory: int | None  # bytes, for the dense weights and the cache
    link: float  # bytes per second, from where the other experts lie
    target: float  # tokens per second


def figure(number: float) -> str:
    """Three digits at least, so that a slow link's speed is not shown as 0.0."""
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def report(routing: Routing, budgets: Sequence[int], machine: Machine) -> dict[str, Any]:
    total, random = sum(routing.sizes), routing.at_random()

    def row(policy: str, budget: int) -> Row:
        return _row(random if policy == "uniform" else routing, policy, budget)

    budgets = sorted(set(budgets or (int(share * total) for share in SHARES)))
    cache = total // 4 if machine.memory is None else max(machine.memory - routing.dense_bytes, 0)
    chosen = row("lru", cache)
    return {
        "model": routing.model,
        "layers": routing.layers,
        "experts": routing.experts,
        "top_k": routing.top_k,
        "requests": len(routing.requests),
        "decode_tokens": len(routing.decoded),
        "faulted_experts_per_token": chosen["faulted_experts_per_token"],
        "max_resident_per_layer": chosen["max_resident_per_layer"],
        "working_set": reuse.working_set(routing),
        "lag_prefetch": reuse.lag_prefetch(routing),
        "curves": [row(policy, budget) for budget in budgets for policy in POLICIES],
        "measured": routing.measured,
        "verdict": _verdict(routing, machine, cache, chosen, row("uniform", cache)),
    }


def _row(routing: Routing, policy: str, budget: int) -> Row:
    done, tokens = replay.replay(routing, POLICIES[policy], budget), len(routing.decoded)

    def mib(size: float) -> float | None:
        rounded = round(size / MIB, 6)
        return None if not routing.expert_bytes else int(rounded) if rounded.is_integer() else rounded

    return {
        "policy": policy,
        "budget_mib": mib(budget),
        "budget_pct": round(100 * budget / sum(routing.sizes), 2),
        "hit_pct_decode": round(100 - 100 * done.decode_faults / done.decode_lookups, 3),
        "hit_pct_cum": round(100 - 100 * done.faults / done.lookups, 3),
        "faults": done.faults,
        "read_mib": mib(done.bytes_read),
        "read_mib_per_token": mib(done.decode_bytes_read / tokens),
        "faulted_experts_per_token": round(done.decode_faults / tokens, 2),
        "max_resident_per_layer": done.max_resident_per_layer,
    }


def _verdict(routing: Routing, machine: Machine, cache: int, lru: Row, uniform: Row) -> dict[str, Any]:
    locality = (
        f"LRU holds {min(lru['budget_pct'], 100):.0f}% of the experts and hits {lru['hit_pct_decode']:.0f}% of the"
        f" time, against {uniform['hit_pct_decode']:.0f}% on random routing."
    )
    if not routing.expert_bytes:
        return {"answer": "unknown", "text": f"No verdict without an expert's size: give --expert-mib. {locality}"}

    memory = routing.dense_bytes + cache if machine.memory is None else machine.memory
    uncached = machine.link / (routing.top_k * sum(routing.expert_bytes))
    per_token = lru["read_mib_per_token"] * MIB
    cached = machine.link / per_token if per_token else None
    speed = (
        f"A token then reads {amount(round(per_token))}, so the link allows at most {figure(cached)} tokens/s"
        if cached
        else "No generated token then waits for the link"
    )
    evidence = f"{locality} {speed} ({figure(uncached)} with no cache)."
    if lru["read_mib"] * MIB <= cache:
        evidence += " The trace is too short to fill this cache, so every miss is a first use: record a longer one."
    target = f"{machine.target:g} tokens/s"
    if memory < routing.dense_bytes:
        answer, text = "no-room", f"the dense weights alone ({amount(routing.dense_bytes)}) do not fit."
    elif cache >= sum(routing.sizes):
        answer, text = "fits", "the whole model fits, so load it."
    elif uncached >= machine.target:
        answer, text = "stream", f"the experts can be streamed at {target} even with no cache. {evidence}"
    elif cached is None or cached >= machine.target:
        answer, text = "cache", f"a cache of experts can reach {target}, and plain streaming cannot. {evidence}"
    else:
        answer, text = "too-slow", f"neither a cache nor streaming reaches {target}. {evidence}"
    return {
        "answer": answer,
        "text": f"With {amount(memory)} for weights and a link of {machine.link / 1e9:g} GB/s, {text}",
        "engines": _flags(answer, routing.expert_bytes, routing.experts, cache),
        "memory_mib": memory / MIB,
        "budget_mib": lru["budget_mib"],
        "hit_pct_decode": lru["hit_pct_decode"],
        "most_tokens_per_second": cached and round(cached, 4),
        "most_tokens_per_second_uncached": round(uncached, 4),
    }


def _flags(answer: str, expert_bytes: Sequence[int], experts: int, room: int) -> dict[str, dict[str, Any]]:
    """Under `serve`, by engine. `room` is what the dense weights leave of the memory."""
    layers = [size * experts for size in expert_bytes]
    in_ram = next(count for count in range(len(layers) + 1) if sum(layers[count:]) <= room)
    over = math.ceil(max(0, sum(layers) - room) / (1024 * MIB))
    suggested: dict[str, dict[str, dict[str, Any]]] = {
        "fits": {"vllm": {"cpu-offload-gb": 0}},
        "stream": {"vllm": {"cpu-offload-gb": over, "cpu-offload-params": ["experts"]}},
        "cache": {"llama-cpp": {"cpu-moe": True, "moe-cache-mib": room // MIB}},
        "too-slow": {"llama-cpp": {"n-cpu-moe": in_ram}},
    }
    return suggested.get(answer, {})
