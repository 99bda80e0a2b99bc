"""The plan against what vLLM did on real GPUs, and against cases from its source."""

import json

import headers
import pytest
from cli import ROOT
from unit.plan import published
from unit.plan.real_runs import FP8, H100, PRO_6000, QWEN_35B, RUNS, SHORT, V4_LONG, agrees, plan, planner, row

from sublet.engines.vllm import ENGINE
from sublet.plan import report, text
from sublet.plan.settings import GIB

MTP = {"speculative_config": {"method": "mtp", "num_speculative_tokens": 2}}


def first(shown, key):
    return shown["serve"]["stages"][0][key]


def small(card=80, release="0.19.1", config=None, **serve):
    made = headers.files(*headers.dense(layers=2, **config or {}))
    return report.of(planner(headers.summary(made), card, release, **serve))


def test_nine_figures_in_ten_agree():
    figures = [(run.name, kind, agrees(kind, *values)) for run in RUNS for kind, *values in run.figures()]
    missed = [(name, kind) for name, kind, agreed in figures if not agreed]
    assert missed == [
        ("Gemma 3 4B", "weights"),
        ("Qwen3.6 35B NVFP4", "cache"),
        ("DeepSeek V4 Flash, 1M tokens", "cache"),
    ]
    assert len(missed) <= len(figures) / 10


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_no_run_that_served_is_refused_and_none_that_failed_is_said_to_fit(run):
    assert run.plan()["verdict"] != ("does not fit" if run.started else "fits")
    assert row(run) in (ROOT / "docs/figures.md").read_text()


def test_what_the_three_misses_come_to_with_the_likely_causes():
    stretched = headers.files(*published.gemma3_4b(rope_scaling={"rope_type": "linear", "factor": 8.0}))
    gemma = report.of(planner(headers.summary(stretched), H100, **SHORT))
    assert first(gemma, "weights") / GIB == pytest.approx(8.58, rel=0.01)
    cached = plan(published.qwen_35b, 31.84, "0.24.0", **QWEN_35B, enable_prefix_caching=True)
    assert first(cached, "least_cache") / GIB == pytest.approx(1.38, rel=0.01)
    one_batch = plan(published.deepseek_v4_flash, 121, "0.25.0", **V4_LONG)
    assert first(one_batch, "least_cache") / GIB == pytest.approx(7.6, rel=0.05)


@pytest.mark.parametrize(
    ("tokens", "verdict", "fits"),
    [
        (8192, "fits", True),
        (18_000, "may not fit", True),
        (24_576, "may not fit", False),
        (32_768, "does not fit", False),
    ],
)
def test_a_run_that_had_room_for_19920_tokens(tokens, verdict, fits):
    shown = plan(published.qwen_72b, H100, **{**SHORT, "tp": 2, "max_model_len": tokens})
    assert (shown["verdict"], shown["fits"], bool(shown["findings"])) == (verdict, fits, verdict == "does not fit")
    assert any(" GiB to " in each for each in shown["serve"]["warnings"]) == (verdict == "may not fit")


def test_more_sequences_than_blocks_of_state():
    """vLLM 0.35.0 had 856 blocks on this card, and refused its own default of 1,024 sequences."""
    [finding] = plan(published.qwen_27b_fp8, H100, "0.35.0")["findings"]
    blocks, advised = int(finding["message"].split("about ")[1].split()[0]), int(finding["fix"].split()[3])
    assert blocks == pytest.approx(856, rel=0.05)
    assert advised < 856
    for release, flags in (("0.35.0", {"max_num_seqs": advised}), ("0.35.0", {"enforce_eager": True}), ("0.19.1", {})):
        assert plan(published.qwen_27b_fp8, H100, release, **flags)["verdict"] == "fits"


def test_mtp_in_a_pipeline_goes_by_release():
    old = plan(published.qwen_27b, PRO_6000, pp=2, max_num_seqs=8, **MTP)
    assert "cannot draft with this model's MTP layers in a pipeline" in old["findings"][0]["message"]
    assert old["recommended"]["serve"]["pipeline-parallel-size"] == 1
    assert plan(published.qwen_27b, PRO_6000, "0.35.0", pp=2, max_num_seqs=8, **MTP)["verdict"] == "fits"


def test_only_a_drafter_that_is_used_is_loaded_and_has_a_cache():
    def last(**flags):
        return planner(headers.summary(headers.qwen_files()), 500, **flags).run().sized.stages[-1]

    dotted = {"speculative-config.method": "mtp", "speculative-config.num_speculative_tokens": 2}
    assert last(speculative_config=json.dumps({"method": "ngram"})).weights == last().weights
    assert (last(**dotted).weights - last().weights) / GIB == pytest.approx(6.1, abs=0.1)
    plain, drafting = (plan(published.deepseek_r1, 140, tp=8, **flags) for flags in ({}, MTP))
    assert first(drafting, "cache_per_token") - first(plain, "cache_per_token") == 576 * 2


def test_gemma_4s_full_layers_have_heads_of_their_own():
    shown = plan(published.gemma4_31b, 48, max_num_batched_tokens=4096, **FP8)
    full, sliding = 10 * 2 * 4 * 512 * 262144, 50 * 2 * 16 * 256 * (1024 + 4096)
    assert first(shown, "least_cache") == pytest.approx(full + sliding, rel=0.002)


@pytest.mark.parametrize(
    "scheme",
    [{"kv_cache_scheme": {"num_bits": 8, "type": "float"}}, {"quantization": {"kv_cache_quant_algo": "FP8"}}],
)
def test_a_quantized_config_can_choose_the_caches_type(scheme):
    assert first(small(config={"quantization_config": scheme}), "cache_per_token") == 2 * 2 * 8 * 128
    assert first(small(config={"quantization_config": {"kv_cache_scheme": None}}), "cache_per_token") == 2 * 4 * 8 * 128


@pytest.mark.parametrize(("release", "share"), [("0.19.1", 0.9), ("0.20.0", 0.92), ("0.35.0", 1)])
def test_the_usual_share_goes_by_release(release, share):
    assert first(small(release=release), "budget") == int(80 * GIB * share)
    assert first(small(release=release, gpu_memory_utilization=0.5), "budget") == 40 * GIB


@pytest.mark.parametrize(("release", "share"), [("0.19.1", 0.9), ("0.22.0", 0.92), ("0.35.0", 0.9)])
def test_the_share_that_must_be_free_goes_by_release(release, share):
    assert (ENGINE.gpu_share({}, release), ENGINE.gpu_share({"gpu-memory-utilization": 0.5}, release)) == (share, 0.5)


def test_graphs_beside_a_budget_that_leaves_them_no_room():
    assert small(24, gpu_memory_utilization=0.995)["verdict"] == "may not fit"
    assert small(24, "0.21.0", gpu_memory_utilization=0.995)["verdict"] == "fits"


@pytest.mark.parametrize(("release", "offloads"), [("0.19.1", False), ("0.35.0", True)])
def test_routed_experts_is_a_name_in_later_releases(release, offloads):
    def offloaded(name):
        return first(
            plan(published.mixtral, PRO_6000, release, cpu_offload_gb=20, cpu_offload_params=[name]), "offloaded"
        )

    assert offloaded("routed_experts") == offloaded("experts") * offloads
    assert offloaded("experts") >= 20 * GIB


def test_all_of_mixtral_is_offloaded_as_vllm_logged():
    shown = plan(published.mixtral, 48, tp=2, cpu_offload_gb=70, gpu_memory_utilization=0.48, max_model_len=64)
    assert first(shown, "offloaded") / GIB == pytest.approx(43.25, abs=0.01)


def test_host_ram_peaks_while_the_weights_load():
    def node(ram, release="0.19.1", **flags):
        run = planner(headers.summary(headers.qwen_files()), 400, release, ram, max_num_seqs=4, **flags).run()
        return run.sized.nodes[0], run.verdict

    uva = {"cpu_offload_gb": 60, "cpu_offload_params": ["experts"]}
    assert node(512, **uva)[0].loading / GIB == pytest.approx(6 + 4, abs=0.01)
    assert node(512, "0.32.0", **uva)[0].loading == node(512, **uva)[0].loading
    assert node(512, "0.35.0", **uva)[0].loading == 4 * GIB
    prefetched, verdict = node(128, offload_group_size=4, offload_params=["experts"])
    assert (prefetched.loading, verdict) == (prefetched.offloaded, "may not fit")


def test_granites_experts_are_experts():
    config, listed = headers.dense(layers=1, model_type="granitemoe", num_local_experts=32, num_experts_per_tok=8)
    listed += published.matrices(
        "model.layers.0.block_sparse_moe", headers.bf16, input_linear=(32, 1024, 1024), output_linear=(32, 1024, 512)
    )
    assert planner(headers.summary(headers.files(config, listed)), 80).run().sized.stages[0].experts == 96 << 20


def test_a_mamba_layer_has_its_state_whatever_the_config_calls_it():
    own = {"mamba_n_heads": 64, "mamba_d_head": 64, "mamba_d_state": 128, "mamba_n_groups": 1}
    config = published.sizes("granitemoehybrid", 1, 2048, 512, 16, 4, 8192, layer_types=["linear_attention"], **own)
    made = published.whole({**config, "attn_config": {"model_type": ""}}, [[("mamba.A_log", "F32", (64,))]], 1000, 2048)
    sized = planner(headers.summary(headers.files(*made)), 24).run().sized
    assert sized.stages[0].least_cache == (4096 * 128 + (4096 + 2 * 128) * 3) * 2
    assert sized.model.config.model_type == "granitemoehybrid"


def test_mistrals_layout_plans_like_the_usual_one():
    config, listed = headers.dense(layers=2, model_type="mistral")
    names = {"model.": "", "embed_tokens": "tok_embeddings", "lm_head": "output", "self_attn": "attention"}
    names |= {f"{letter}_proj": f"w{letter}" for letter in "qkvo"}
    renamed = listed
    for old, new in names.items():
        renamed = [(name.replace(old, new), *rest) for name, *rest in renamed]
    params = {"dim": 4096, "n_layers": 2, "n_heads": 32, "n_kv_heads": 8, "hidden_dim": 14336, "head_dim": 128}
    made = {
        "params.json": json.dumps({**params, "max_position_embeddings": 8192}).encode(),
        "consolidated.safetensors": headers.files({}, renamed)["model.safetensors-00001-of-00001.safetensors"],
    }
    theirs, usual = (
        report.of(planner(headers.summary(each), 24, tp=2)) for each in (made, headers.files(config, listed))
    )
    assert theirs["serve"]["stages"] == usual["serve"]["stages"]


def test_the_verdict_comes_first_and_a_large_plan_fits_in_100_columns():
    lines = text.lines(plan(published.qwen_72b, 24, pp=16, cpu_offload_gb=1))
    assert lines[0] == "It fits."
    assert max(map(len, lines)) <= 100
    assert any("75-79" in line for line in lines)
