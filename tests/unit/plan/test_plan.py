"""The plan's arithmetic. The reference figures were worked out apart from it, from the model's published shapes."""

import itertools
from functools import cache

import headers
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sublet import trial as trials
from sublet.plan import report, shapes, text
from sublet.plan.machines import Gpu, Machine, by_rank
from sublet.plan.planner import Planner
from sublet.plan.settings import GIB
from sublet_node.findings import Refusal

CARD = 97887 / 1024
REFERENCE = trials.load(trials.find("qwen3.5-397b"))
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@cache
def qwen():
    return headers.summary(headers.qwen_files())


def dense(**sizes):
    return headers.summary(headers.files(*headers.dense(**sizes)))


def machine(name, *cards, ram=512, unified=False, **more):
    gpus = tuple(Gpu(name, index, int(size * GIB), unified, 63e9) for index, size in enumerate(cards))
    return Machine(name, gpus, ram * GIB, **{"is_head": name == "a", "link_mbit": 200_000, **more})


def reference(a=None, b=None):
    return Planner(REFERENCE, qwen(), [a or machine("a", CARD, CARD), b or machine("b", CARD)])


def planner(summary, *machines, layer_split=None, **serve):
    keys = {"model": {"source": "org/model"}, "runtime": REFERENCE.runtime.wanted(), "layer_split": layer_split}
    return Planner(trials.Trial.model_validate({**keys, "serve": serve}), summary, machines)


def gib(things, name):
    return [getattr(each, name) / GIB for each in things]


def ids(run):
    return [(finding.node, finding.id) for finding in run.findings]


def test_the_reference_trial_fits_with_64_and_less_is_recommended():
    run, smoke = reference().runs()
    stages = run.sized.stages
    rotary = 262144 * 256 * 2 / GIB
    assert gib(stages, "weights") == pytest.approx([each + rotary for each in (124.38, 124.38, 126.28)], abs=0.01)
    assert gib(stages, "experts") == pytest.approx([120.03] * 3, abs=0.01)
    assert gib(stages, "headroom") == pytest.approx([27.45, 27.45, 25.55], abs=0.05)
    assert sum(stage.cache_per_token for stage in stages) == 15 << 10
    assert gib(run.sized.nodes, "pinned") == pytest.approx([128, 64], abs=0.05)
    assert 38.3 < run.sized.least_gb < run.sized.recommended_gb < 64
    assert gib(smoke.sized.stages, "weights") == pytest.approx([185.6 + rotary, 187.5 + rotary], abs=0.05)
    assert run.findings == smoke.findings == run.warnings == run.foregone == []


def test_it_picks_three_stages_and_explains_why_not_three_way_tensor_parallelism():
    shown = report.of(reference())
    offload = shown["serve"]["recommended_offload_gb"]
    picked = {"tensor-parallel-size": 1, "pipeline-parallel-size": 3, "cpu-offload-params": ["experts"]}
    assert shown["recommended"] == {"serve": {**picked, "cpu-offload-gb": offload}}
    assert shown["recommended_smoke"]["serve"]["pipeline-parallel-size"] == 2
    assert 100 < shown["recommended_smoke"]["serve"]["cpu-offload-gb"] < 112
    [finding] = reference().run(**{"tensor-parallel-size": 3, "pipeline-parallel-size": 1}).findings
    assert finding.id == "bad-shape"
    assert "32 attention heads cannot be divided among 3 GPUs" in finding.message
    assert f"pipeline-parallel-size: 3, cpu-offload-gb: {offload}" in finding.fix


def test_traffic_counts_only_routed_experts_and_hops_between_nodes():
    estimates = report.of(reference(), link_mbit=1000)["serve"]["estimates"]
    assert estimates["pcie_bytes_per_token"] == pytest.approx(3 * 64 * GIB * 10 / 512, rel=0.001)
    assert estimates["pcie_ceiling"] == pytest.approx(63e9 / estimates["pcie_bytes_per_token"])
    assert estimates["fabric_bytes_per_token"] == 2 * 4096 * 2
    slow, ours = estimates["links"]
    assert (slow["mbit"], ours["mbit"]) == (1000, 200_000)
    assert slow["prompt_seconds"] == pytest.approx(200 * ours["prompt_seconds"])
    assert slow["ceiling"] < ours["ceiling"] < estimates["pcie_ceiling"]


def test_tensor_parallelism_across_nodes_is_charged_for_and_not_picked():
    two = planner(dense(), machine("a", 16), machine("b", 16), tp=2)
    shown = report.of(two)
    assert shown["serve"]["estimates"]["fabric_bytes_per_token"] == 32 * 2 * 4096 * 2
    assert shown["recommended"] == {
        "serve": {"tensor-parallel-size": 1, "pipeline-parallel-size": 2, "cpu-offload-gb": 0}
    }


def test_a_misspelt_offload_name_offloads_nothing():
    run = reference().run(**{"cpu-offload-params": ["expert"]})
    assert ids(run) == [("a", "gpu-short"), ("a", "gpu-short"), ("b", "gpu-short")]
    assert "No parameter is named expert," in run.foregone[0].message
    assert "cpu-offload-params: [experts]" in run.findings[0].fix


def test_pinned_memory_is_budgeted_after_rounding():
    """Each MLP matrix is just over a power of two, so pinning takes nearly twice its size."""

    def run(**options):
        flags = {"cpu_offload_gb": 8, "cpu_offload_params": ["mlp"]}
        return planner(dense(width=8200, layers=48), machine("a", 24, ram=16, **options), **flags).run()

    [ram] = run().sized.nodes
    assert ram.pinned / ram.offloaded == pytest.approx(2, abs=0.01)
    assert ids(run()) == [("a", "ram-short")]
    assert "DISABLE_PIN_MEMORY=1" in run().findings[0].fix
    assert ids(run(rounds_pinned=False)) == []


def test_ram_is_held_to_rays_threshold_with_the_object_store_and_other_users():
    def found(**options):
        return ids(reference(b=machine("b", CARD, ram=80, **options)).run())

    assert found(ram_of_others=7 * GIB, ram_of_residents=50 * GIB) == []
    assert found(ram_of_others=9 * GIB) == [("b", "ram-short")]
    assert found(ram_of_others=9 * GIB, ram_share=1.0) == []


def test_auto_gives_up_its_margin_before_it_gives_up():
    roomy, tight, short = (
        reference(b=machine("b", CARD, ram=ram)).run(**{"cpu-offload-gb": "auto"}) for ram in (512, 50, 40)
    )
    assert roomy.sized.settings.offload_gb == roomy.sized.recommended_gb
    assert tight.sized.least_gb <= tight.sized.settings.offload_gb < tight.sized.recommended_gb
    assert (ids(tight), ids(short)) == ([], [("b", "ram-short")])


def test_unequal_gpus_get_unequal_stages_unless_the_trial_gives_its_own():
    def run(**more):
        flags = {"pp": 2, "cpu_offload_gb": "auto", "max_model_len": "2K", "max_num_batched_tokens": "2k"}
        return planner(dense(), machine("a", 16), machine("b", 8), **flags, **more).run()

    first, second = run().sized.settings.layer_split
    assert (first + second, run().sized.settings.offload_gb) == (32, 0)
    assert first > 2 * second
    assert run(layer_split=[16, 16]).sized.settings.offload_gb > 0
    assert "32 layers among 2 stages, not 30" in run(layer_split=[15, 15]).findings[0].message


def test_offloading_does_not_help_unified_memory():
    run = planner(dense(), machine("a", 16, ram=16, unified=True), cpu_offload_gb=8).run()
    assert ids(run) == [("a", "gpu-short"), ("a", "ram-short")]
    assert run.sized.least_gb is None
    assert planner(dense(), machine("a", 120, ram=120, unified=True), cpu_offload_gb="auto").run().findings == []


def test_the_prefetch_backend_moves_whole_layers_for_every_token():
    shown = report.of(planner(dense(), machine("a", 16), offload_group_size=4, offload_num_in_group=2))["serve"]
    layer = (2 * 4096 * 4096 + 2 * 1024 * 4096 + 3 * 14336 * 4096 + 2 * 4096) * 2
    assert shown["stages"][0]["offloaded"] == shown["estimates"]["pcie_bytes_per_token"] == 16 * layer
    assert shown["fits"]


@pytest.mark.parametrize(
    ("sizes", "tables"),
    [
        ({}, [1, 0, 1]),
        ({"tied": True}, [1, 0, 1]),
        ({"model_type": "qwen3_5_text"}, [1, 1, 2]),
        ({"model_type": "mixtral"}, [2, 2, 2]),
        ({"model_type": "novel", "tied": True}, [1, 1, 1]),
    ],
)
def test_embeddings_and_heads_are_where_vllm_keeps_them(sizes, tables):
    run = planner(dense(layers=3, width=8, **sizes), machine("a", 80, 80, 80), pp=3).run()
    assert [stage.other // (128256 * 4096 * 2) for stage in run.sized.stages] == tables
    assert any("novel is unknown" in note for note in run.rough) == (sizes.get("model_type") == "novel")


@pytest.mark.parametrize(
    ("sizes", "flags", "per_layer"),
    [
        ({}, {}, 8192 * 2 * 8 * 128 * 2),
        ({}, {"kv_cache_dtype": "fp8_e4m3", "max_model_len": "1K"}, 1024 * 2 * 8 * 128),
        ({}, {"dtype": "float32", "tp": 2}, 8192 * 2 * 4 * 128 * 4),
        ({"kv_heads": 1}, {"tp": 2}, 8192 * 2 * 1 * 128 * 2),
        ({"kv_lora_rank": 512, "qk_rope_head_dim": 64}, {"tp": 2}, 8192 * 576 * 2),
        (
            {"sliding_window": 512},
            {"max_num_batched_tokens": 512, "hf_overrides": '{"layer_types": ["sliding_attention"]}'},
            (1024 + 16) * 2 * 8 * 128 * 2,
        ),
    ],
    ids=["grouped", "fp8", "divided", "copied", "latent", "sliding"],
)
def test_the_cache_for_one_request(sizes, flags, per_layer):
    [stage] = planner(dense(layers=1, **sizes), machine("a", 80, 80), **flags).run().sized.stages
    assert stage.least_cache == per_layer


def test_experts_that_are_stored_together_and_a_tower_that_is_loaded():
    config, listed = headers.dense(layers=1, model_type="gpt_oss", num_local_experts=32, num_experts_per_tok=4)
    at = "model.layers.0.mlp.experts"
    listed += [(f"{at}.{name}_blocks", "U8", (32, 1 << 20)) for name in ("gate_up_proj", "down_proj")]
    listed += [("vision_tower.layers.7.fc.weight", "BF16", (1024, 1024))]
    summary = headers.summary(headers.files(config, listed))
    [whole], [text_only] = (
        planner(summary, machine("a", 80), language_model_only=only, cpu_offload_gb=1, cpu_offload_params="w2_weight")
        .run()
        .sized.stages
        for only in (False, True)
    )
    assert (whole.experts, whole.offloaded, whole.other - text_only.other) == (64 << 20, 32 << 20, 2 << 20)


@pytest.mark.parametrize(
    ("sizes", "flags", "cause"),
    [
        ({"layers": 2}, {"pp": 3}, "2 layers cannot fill 3 stages"),
        ({}, {"pp": 9}, "needs 9 GPUs"),
        ({"hidden": 4608, "heads": 36, "kv_heads": 4}, {"tp": 3}, "4 KV heads cannot be divided"),
        ({"hidden": 3072, "heads": 24, "kv_heads": 4, "width": 6144}, {"tp": 6}, "4 KV heads cannot be copied"),
        ({"width": 768, "quantization_config": {"weight_block_size": [128, 128]}}, {"tp": 4}, "192 MLP columns"),
    ],
)
def test_a_shape_that_vllm_would_refuse(sizes, flags, cause):
    shown = report.of(planner(dense(**{"layers": 9, **sizes}), machine("a", *[80] * 8), **flags))
    assert cause in shown["findings"][0]["message"]
    assert text.lines(shown)[0] == "It does not fit as written."


@pytest.mark.parametrize(
    "flags", [{"max_model_len": "long"}, {"max_num_seqs": -3}, {"hf_overrides": "{"}, {"cpu_offload_gb": "lots"}]
)
def test_a_flag_that_cannot_be_read_is_named(flags):
    with pytest.raises(Refusal, match=rf"{next(iter(flags)).replace('_', '-')}.*bad-trial"):
        planner(dense(layers=1), machine("a", 80), **flags).run()


def test_ranks_and_spare_layers_go_in_vllms_order():
    fleet = [machine("b", 1, 1, address="10.0.0.2"), machine("c", 1, address="10.0.0.9"), machine("a", 1)]
    fleet.append(machine("d", 1, address="10.0.0.10"))
    assert [gpu.node for gpu in by_rank(fleet, 5)] == ["a", "d", "c", "b", "b"]
    assert [shapes.even_split(layers, 4) for layers in (9, 10, 11)] == [(2, 2, 3, 2), (2, 3, 3, 2), (3, 3, 3, 2)]


@quick
@given(st.lists(st.integers(1, 50), min_size=4, max_size=8), st.lists(st.integers(0, 100), min_size=1, max_size=4))
def test_no_split_is_better_than_the_balanced_one(layers, rooms):
    def worst(ends):
        return max(sum(layers[a:b]) - room for (a, b), room in zip(itertools.pairwise(ends), rooms, strict=True))

    split = shapes.balanced_split(layers, rooms)
    assert (sum(split), min(split) > 0) == (len(layers), True)
    every = itertools.combinations(range(1, len(layers)), len(rooms) - 1)
    assert worst([0, *itertools.accumulate(split)]) == min(worst([0, *cuts, len(layers)]) for cuts in every)


@quick
@given(st.lists(st.integers(12, 48), min_size=1, max_size=3), st.integers(3, 12), st.integers(10_000, 200_000))
def test_the_least_offload_is_the_least_and_the_recommendation_fits(cards, layers, width):
    summary, fleet = dense(layers=layers, width=width, vocabulary=1000), [machine("a", *cards)]
    made = planner(summary, *fleet, pp=len(cards), max_num_batched_tokens=512)
    least = made.run().sized.least_gb
    assert made.run(**{"cpu-offload-gb": least}).fits
    assert not least or not made.run(**{"cpu-offload-gb": least - 1}).fits
    pasted = report.of(made)["recommended"]
    serve = {**pasted["serve"], "max-num-batched-tokens": 512}
    assert planner(summary, *fleet, layer_split=pasted.get("layer_split"), **serve).run().findings == []


def test_an_offloaded_model_is_told_what_else_would_work():
    shown = report.of(reference())
    found, cpu = shown["alternatives"], shown["alternatives"]["cpu_experts"]
    assert 239e9 < found["weights_that_fit"] < 3 * CARD * GIB and 4.5 < found["bits_that_fit"] < 6
    assert cpu["bytes_per_token"] == cpu["ram"] * 10 // 512
    assert cpu["ceilings"]["12 channels"] > 22.5  # what others have measured
    assert "so try a 4-bit one" in " ".join(" ".join(text.lines(shown)).split())
