"""Published models as configs and tensor lists. Sizes are their makers'; no real header was read."""

from functools import cache

import headers
from headers import bf16, fp8

BLOCKS = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}


def four_bits(values_per_scale):
    def stored(name, rows, columns):
        yield f"{name}.weight", "U8", (rows, columns // 2)
        yield f"{name}.weight_scale", "F8_E4M3", (rows, columns // values_per_scale)

    return stored


def sizes(model_type, layers, hidden, width, heads, kv_heads, context, **more):
    names = "num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads"
    given = zip(names.split(), (layers, hidden, width, heads, kv_heads), strict=True)
    return {"model_type": model_type, **dict(given), "max_position_embeddings": context, **more}


def matrices(at, kind, **shapes):
    return [tensor for name, shape in shapes.items() for tensor in kind(f"{at}.{name}", *shape)]


def attention(hidden, queries, keys, kind=bf16, at="self_attn", gated=False):
    projections = {"k_proj": (keys, hidden), "v_proj": (keys, hidden), "o_proj": (hidden, queries)}
    return matrices(at, kind, q_proj=(queries * (1 + gated), hidden), **projections)


def mlp(hidden, width, kind=bf16, at="mlp"):
    return list(headers.mlp(at, width, hidden, kind))


def experts(count, hidden, width, kind=bf16, at="mlp"):
    """As one expert of them all, which the plan adds up to the same."""
    return [*mlp(hidden, count * width, kind, f"{at}.experts.0"), *bf16(f"{at}.gate", count, hidden)]


def whole(config, layers, vocabulary, hidden, tied=False, tower=0):
    listed = [(f"model.layers.{n}.{name}", *rest) for n, layer in enumerate(layers) for name, *rest in layer]
    listed += [*bf16("model.embed_tokens", vocabulary, hidden), *([] if tied else bf16("lm_head", vocabulary, hidden))]
    listed += bf16("vision_tower.all", tower // 1000, 1000) if tower else []
    return config, listed


def llama_8b():
    return headers.dense(max_position_embeddings=131072)


def qwen_72b():
    return headers.dense(80, 8192, 29568, 64, 8, 152064, model_type="qwen2", max_position_embeddings=32768)


def scout():
    moe = {"num_local_experts": 16, "num_experts_per_tok": 1}
    text = sizes("llama4_text", 48, 5120, 8192, 40, 8, 10485760, attention_chunk_size=8192, **moe)
    layer = attention(5120, 5120, 1024) + experts(16, 5120, 8192) + mlp(5120, 8192, at="mlp.shared_expert")
    return whole({"text_config": text}, [layer] * 48, 202048, 5120, tower=871_000_000)


def gemma3_4b(**more):
    text = {"num_hidden_layers": 34, "hidden_size": 2560, "intermediate_size": 10240, "sliding_window": 1024, **more}
    layer = attention(2560, 2048, 1024) + mlp(2560, 10240)
    config = {"text_config": {"model_type": "gemma3_text", **text}}
    return whole(config, [layer] * 34, 262208, 2560, tied=True, tower=420_000_000)


def gemma4_31b():
    types = (["sliding_attention"] * 5 + ["full_attention"]) * 10
    own = {"global_head_dim": 512, "num_global_key_value_heads": 4, "head_dim": 256, "sliding_window": 1024}
    text = sizes("gemma4_text", 60, 5376, 21504, 32, 16, 262144, layer_types=types, **own)
    layer = attention(5376, 8192, 4096, four_bits(64)) + mlp(5376, 21504, four_bits(64))
    return whole({"text_config": text}, [layer] * 60, 262144, 5376, tied=True)


def gpt_oss_120b():
    own = {"num_local_experts": 128, "num_experts_per_tok": 4, "head_dim": 64, "sliding_window": 128}
    config = sizes("gpt_oss", 36, 2880, 2880, 64, 8, 131072, quantization_config={"quant_method": "mxfp4"}, **own)
    return whole(config, [attention(2880, 4096, 512) + experts(128, 2880, 2880, four_bits(32))] * 36, 201088, 2880)


def mixtral():
    config = sizes("mixtral", 32, 4096, 14336, 32, 8, 32768, num_local_experts=8, num_experts_per_tok=2)
    return whole(config, [attention(4096, 4096, 1024) + experts(8, 4096, 14336)] * 32, 32000, 4096)


def latent(config, vocabulary, rank, key, value, kind, of_experts, indexer=()):
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    config |= {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": key, "v_head_dim": value}
    config |= {"n_routed_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 2048}
    attends = matrices(
        "self_attn",
        kind,
        q_a_proj=(rank, hidden),
        q_b_proj=(heads * (key + 64), rank),
        kv_a_proj_with_mqa=(576, hidden),
        kv_b_proj=(heads * (key + value), 512),
        o_proj=(hidden, heads * value),
    ) + list(indexer)
    dense = attends + mlp(hidden, config["intermediate_size"], kind)
    sparse = attends + experts(256, hidden, 2048, of_experts) + mlp(hidden, 2048, kind, "mlp.shared_experts")
    return whole(config, [dense] * 3 + [sparse] * (config["num_hidden_layers"] - 3), vocabulary, hidden)


def deepseek_r1():
    config = sizes("deepseek_v3", 61, 7168, 18432, 128, 128, 163840, num_nextn_predict_layers=1, **BLOCKS)
    return latent(config, 129280, 1536, 128, 128, fp8, fp8)


def glm_51():
    own = {"index_head_dim": 128, "index_topk": 2048, "quantization_config": {"quant_method": "modelopt"}}
    config = sizes("glm_moe_dsa", 78, 6144, 12288, 64, 64, 202752, **own)
    indexer = matrices("self_attn.indexer", bf16, wq_b=(4096, 2048), wk=(128, 6144))
    return latent(config, 154880, 2048, 192, 256, bf16, four_bits(16), indexer)


def deepseek_v4_flash():
    ratios = [0, 0, *[4, 128] * 20, 4]
    config = sizes("deepseek_v4", 43, 4096, None, 64, 1, 1 << 20, head_dim=512, qk_rope_head_dim=64, **BLOCKS)
    config |= {"compress_ratios": ratios, "sliding_window": 128, "index_head_dim": 128, "index_topk": 512}
    config |= {"n_routed_experts": 256, "num_experts_per_tok": 6, "moe_intermediate_size": 2048}
    queries = {"wq_a": (1024, 4096), "wq_b": (32768, 1024)}
    common = matrices("attn", fp8, **queries, wkv=(512, 4096), wo_a=(8192, 4096), wo_b=(4096, 8192))
    common += experts(256, 4096, 2048, four_bits(32), "ffn") + mlp(4096, 2048, fp8, "ffn.shared_experts")
    own = {0: [], 128: [*bf16("attn.compressor.both", 1024, 4096)], 4: [*bf16("attn.compressor.both", 2560, 4096)]}
    own[4] += fp8("attn.indexer.wq_b", 8192, 1024)
    return whole(config, [common + own[ratio] for ratio in ratios], 129280, 4096)


def qwen35(text, value_heads, kind, feeds, **top):
    hidden, inner = text["hidden_size"], value_heads * 128
    types = (["linear_attention"] * 3 + ["full_attention"]) * (text["num_hidden_layers"] // 4)
    text |= {"layer_types": types, "head_dim": 256, "mamba_ssm_dtype": "float32", "mtp_num_hidden_layers": 1}
    text |= {"linear_num_key_heads": 16, "linear_num_value_heads": value_heads, "linear_conv_kernel_dim": 4}
    text |= {"linear_key_head_dim": 128, "linear_value_head_dim": 128}
    projections = {"in_proj_qkv": (4096 + inner, hidden), "in_proj_z": (inner, hidden), "out_proj": (hidden, inner)}
    heads = (256 * text[f"num_{which}_heads"] for which in ("attention", "key_value"))
    mixes = {
        "linear_attention": matrices("linear_attn", kind, **projections),
        "full_attention": attention(hidden, *heads, kind, gated=True),
    }
    return whole(
        {"text_config": text, **top}, [mixes[each] + feeds for each in types], 248320, hidden, tower=460_000_000
    )


def qwen_27b(kind=bf16, **top):
    return qwen35(sizes("qwen3_5_text", 64, 5120, 17408, 24, 4, 262144), 48, kind, mlp(5120, 17408, kind), **top)


def qwen_27b_fp8():
    return qwen_27b(fp8, **BLOCKS)


def qwen_35b():
    moe = {"num_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 512}
    text = sizes("qwen3_5_moe_text", 40, 2048, None, 16, 2, 262144, **moe)
    feeds = experts(256, 2048, 512, four_bits(16)) + mlp(2048, 512, four_bits(16), "mlp.shared_expert")
    return qwen35(text, 32, fp8, feeds, quantization_config={"quant_method": "modelopt"})


def nemotron_9b():
    pattern = "M-M-M-MM-M-M-M*-M-M-M*-M-M-M-M*-M-M-M-M*-M-MM-M-M-M-M-M-"
    own = {"mamba_num_heads": 128, "mamba_head_dim": 80, "n_groups": 8, "ssm_state_size": 128, "head_dim": 128}
    config = sizes("nemotron_h", None, 4480, 15680, 40, 8, 32768, hybrid_override_pattern=pattern, **own)
    layers = {
        "M": [*matrices("mixer", bf16, in_proj=(22656, 4480), out_proj=(4480, 10240)), ("mixer.A_log", "F32", (128,))],
        "-": matrices("mixer", bf16, up_proj=(15680, 4480), down_proj=(4480, 15680)),
        "*": attention(4480, 5120, 1024, at="mixer"),
    }
    return whole(config, [layers[letter] for letter in pattern], 131072, 4480)


@cache
def summary(model):
    return headers.summary(headers.files(*model()))
