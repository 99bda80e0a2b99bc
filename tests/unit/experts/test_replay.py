"""Each policy and measure, against a slow and obvious way to get the same answer."""

import csv
import os
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sublet.experts import MIB, formats, locality, replay, reuse
from sublet.experts.routing import Request, Routing


@st.composite
def routings(draw, sizes=(1, 2, 3)):
    layers, top_k = draw(st.integers(1, 2)), draw(st.integers(1, 2))
    token = st.lists(st.permutations(range(4)).map(lambda order: order[:top_k]), min_size=layers, max_size=layers)
    request = st.builds(Request, st.lists(token, min_size=3, max_size=8).map(np.array), st.integers(0, 2))
    expert_bytes = [draw(st.sampled_from(sizes)) for _ in range(layers)]
    return Routing("", 4, draw(st.lists(request, min_size=1, max_size=2)), expert_bytes)


def one_layer(*tokens, prompt_tokens=0, **more):
    return Routing("", 4, [Request(np.array(tokens)[:, None], prompt_tokens)], **more)


def test_a_prompt_is_one_batch_of_distinct_experts_for_each_layer():
    routes = np.array([[[2, 0], [-1, -1]], [[0, 1], [3, 1]], [[1, 3], [1, -1]]])
    expected = [(False, 0, [2, 0, 1]), (False, 1, [7, 5]), (True, 0, [1, 3]), (True, 1, [5])]
    assert Routing("", 4, [Request(routes, 2)]).batches == expected


def test_prompts_and_generated_tokens_are_counted_apart():
    routing = one_layer([0, 1], [1, 2], [2, 3], [3, 0], prompt_tokens=2, expert_bytes=[10])
    assert replay.replay(routing, replay.lru, 30) == (7, 5, 50, 4, 2, 20, 3)


@given(routings(), st.integers(0, 20))
def test_lru_holds_the_most_recent_experts_that_fit(routing, budget):
    recent = []
    for batch, (missing, _) in zip(routing.batches, replay.lru(routing, budget), strict=True):
        assert missing == [key for key in batch.keys if key not in recent]
        recent = [key for key in recent if key not in batch.keys] + batch.keys
        while sum(routing.sizes[key] for key in recent) > budget:
            del recent[0]


@pytest.mark.parametrize("policy", [replay.lru, replay.layer_lru, replay.hot_set, replay.belady])
@given(routings(), st.integers(0, 20))
def test_a_policy_hits_only_what_it_holds_and_keeps_to_its_budget(policy, routing, budget):
    held, most = set(), 0
    for batch, (missing, evicted) in zip(routing.batches, policy(routing, budget), strict=True):
        assert set(missing) == set(batch.keys) - held
        held = (held | set(missing)) - set(evicted)
        assert sum(routing.sizes[key] for key in held) <= budget
        most = max(most, sum(key // 4 == batch.layer for key in held))
    assert replay.replay(routing, policy, budget).max_resident_per_layer == most


@given(routings(sizes=[1]), st.integers(0, 4))
def test_belady_equals_an_exhaustive_search(routing, budget):
    @cache
    def fewest_faults(position, held):
        if position == len(routing.batches):
            return 0
        after = held.union(routing.batches[position].keys)
        choices = map(frozenset, combinations(after, min(budget, len(after))))
        return len(after - held) + min(fewest_faults(position + 1, kept) for kept in choices)

    assert replay.replay(routing, replay.belady, budget).faults == fewest_faults(0, frozenset())


def test_a_cycle_just_beyond_the_budget_defeats_lru_but_not_the_others():
    routing = Routing("", 4, [Request(np.array([[[0, 1], [2, 3]]] * 5 + [[[0, 1], [2, 0]]]), 0)], [1, 1])
    hits = {name: 24 - replay.replay(routing, policy, 2).faults for name, policy in locality.POLICIES.items()}
    assert (hits["lru"], hits["hot_set"], hits["belady"]) == (0, 10, 10)
    assert 24 - replay.replay(routing, replay.layer_lru, 4).faults == 19


@given(routings())
def test_the_working_set_is_the_mean_over_every_window(routing):
    routes = routing.decoded
    for row in reuse.working_set(routing):
        windows = [routes[start : start + row["window"]] for start in range(len(routes) - row["window"] + 1)]
        counts = [len(np.unique(window[:, layer])) for window in windows for layer in range(routing.layers)]
        assert row["experts_per_layer"] == pytest.approx(np.mean(counts), abs=0.006)


def test_lag_accuracy_stays_within_an_answer():
    [first] = one_layer([2, 3], [0, 1], [1, 2], [1, 0], prompt_tokens=1).requests
    rows = reuse.lag_prefetch(Routing("", 4, [first, first]))
    assert [(row["lag"], row["accuracy_pct"]) for row in rows] == [(1, 50), (2, 100)]


def test_random_routing_measures_as_chance_says():
    random = Routing("", 16, [Request(np.tile(np.arange(4), (2000, 3, 1)), 0)]).at_random()
    assert all(len(batch.keys) == 4 for batch in random.batches)
    assert np.bincount(random.decoded.ravel()) == pytest.approx([1500] * 16, rel=0.1)
    assert all(abs(row["accuracy_pct"] - row["uniform_pct"]) < 1.5 for row in reuse.lag_prefetch(random))
    assert all(abs(row["experts_per_layer"] - row["uniform"]) < 0.2 for row in reuse.working_set(random))


@pytest.mark.parametrize(
    ("memory_mib", "link_mib", "answer", "ceiling"),
    [
        (9, 1, "no-room", 0.5),
        (14, 1, "fits", 5),
        (10, 10, "stream", 5),
        (12, 1, "cache", 5),
        (12, 0.5, "too-slow", 2.5),
    ],
)
def test_the_verdict(memory_mib, link_mib, answer, ceiling):
    routing = one_layer(*[[0, 1]] * 10, expert_bytes=[MIB], dense_bytes=10 * MIB)
    verdict = locality.report(routing, [], locality.Machine(memory_mib * MIB, link_mib * MIB, 5))["verdict"]
    assert (verdict["answer"], verdict["most_tokens_per_second"]) == (answer, ceiling)
    suggested = {
        "fits": {"vllm": {"cpu-offload-gb": 0}},
        "stream": {"vllm": {"cpu-offload-gb": 1, "cpu-offload-params": ["experts"]}},
        "cache": {"llama-cpp": {"cpu-moe": True, "moe-cache-mib": 2}},
        "too-slow": {"llama-cpp": {"n-cpu-moe": 1}},
    }
    assert verdict["engines"] == suggested.get(answer, {})


@pytest.mark.parametrize(("link_mib", "said"), [(0.02, "0.01"), (9.94, "4.97"), (3000, "1,500")])
def test_the_verdict_does_not_round_a_speed_to_zero_or_to_the_target(link_mib, said):
    routing = one_layer([0, 1], [2, 3], expert_bytes=[MIB])
    verdict = locality.report(routing, [], locality.Machine(MIB, link_mib * MIB, 5))["verdict"]
    assert f"at most {said} tokens/s ({said} with no cache)" in verdict["text"]


@pytest.mark.parametrize(("memory_mib", "warned"), [(1, False), (2, True), (3, True)])
def test_a_trace_that_evicts_nothing_is_called_too_short(memory_mib, warned):
    routing = one_layer([0, 1], [0, 1], expert_bytes=[MIB])
    verdict = locality.report(routing, [], locality.Machine(memory_mib * MIB, MIB, 5))["verdict"]
    assert ("too short to fill this cache" in verdict["text"]) == warned


@pytest.mark.skipif("SUBLET_ROUTE_DATA" not in os.environ, reason="SUBLET_ROUTE_DATA names no published trace")
def test_the_published_curve_of_qwen3_30b():
    folder = Path(os.environ["SUBLET_ROUTE_DATA"])
    theirs = list(csv.DictReader((folder / "qwen-curve.csv").read_text().splitlines()))
    budgets = [int(row["budget_mib"]) * MIB for row in theirs]
    report = locality.report(formats.read(folder / "qwen.route.csv"), budgets, locality.Machine(None, 1, 1))
    ours = {(row["policy"], row["budget_mib"]): row for row in report["curves"]}
    compared = [row for row in theirs if row["policy"] in ("lru", "belady")]
    assert compared
    for row in compared:
        for rate in ("hit_pct_decode", "hit_pct_cum"):
            gain = ours[row["policy"], int(row["budget_mib"])][rate] - float(row[rate])
            assert abs(gain) <= 0.05 if row["policy"] == "lru" else gain >= 0
