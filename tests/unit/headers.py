"""Checkpoints with headers and no weights, built from published shapes. Names follow each architecture's convention."""

import json
import math
from functools import cache
from io import BytesIO

from shards import packed

from sublet_node.weights import tensors

WIDTH = {"F8_E4M3": 1, "F8_E8M0": 1, "U8": 1, "BF16": 2, "F32": 4}

# The sizes of Qwen3.5-397B-A17B, with FP8 weights in blocks of 128.
QWEN = {
    "model_type": "qwen3_5_moe",
    "tie_word_embeddings": False,
    "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
    "text_config": {
        "model_type": "qwen3_5_moe_text",
        "num_hidden_layers": 60,
        "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 15,
        "hidden_size": 4096,
        "vocab_size": 248320,
        "max_position_embeddings": 262144,
        "num_attention_heads": 32,
        "num_key_value_heads": 2,
        "head_dim": 256,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 64,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
        "linear_conv_kernel_dim": 4,
        "num_experts": 512,
        "num_experts_per_tok": 10,
        "moe_intermediate_size": 1024,
    },
}


def fp8(name, rows, columns):
    yield f"{name}.weight", "F8_E4M3", (rows, columns)
    yield f"{name}.weight_scale_inv", "BF16", (rows // 128, columns // 128)


def bf16(name, *shape):
    yield f"{name}.weight", "BF16", shape


def mlp(name, width, hidden, kind=fp8):
    yield from kind(f"{name}.gate_proj", width, hidden)
    yield from kind(f"{name}.up_proj", width, hidden)
    yield from kind(f"{name}.down_proj", hidden, width)


def qwen_layer(at, full):
    if full:
        for name, rows in (("q", 16384), ("k", 512), ("v", 512)):
            yield from fp8(f"{at}.self_attn.{name}_proj", rows, 4096)
        yield from fp8(f"{at}.self_attn.o_proj", 4096, 8192)
    else:
        for name, rows in (("qkv", 12288), ("z", 8192)):
            yield from fp8(f"{at}.linear_attn.in_proj_{name}", rows, 4096)
        for name in "ab":
            yield from bf16(f"{at}.linear_attn.in_proj_{name}", 64, 4096)
        yield from fp8(f"{at}.linear_attn.out_proj", 4096, 8192)
        yield from bf16(f"{at}.linear_attn.conv1d", 12288, 1, 4)
        yield f"{at}.linear_attn.A_log", "F32", (64,)
    for expert in range(512):
        yield from mlp(f"{at}.mlp.experts.{expert}", 1024, 4096)
    yield from mlp(f"{at}.mlp.shared_expert", 1024, 4096)
    yield from bf16(f"{at}.mlp.gate", 512, 4096)
    yield from bf16(f"{at}.mlp.shared_expert_gate", 1, 4096)
    for name in ("input", "post_attention"):
        yield from bf16(f"{at}.{name}_layernorm", 4096)


def qwen_tensors():
    yield from bf16("model.language_model.embed_tokens", 248320, 4096)
    for layer in range(60):
        yield from qwen_layer(f"model.language_model.layers.{layer}", layer % 4 == 3)
    yield from bf16("model.language_model.norm", 4096)
    yield from bf16("lm_head", 248320, 4096)
    yield from qwen_layer("mtp.layers.0", full=True)
    for block in range(27):  # The vision tower's 0.85 GiB, without its inner structure.
        yield from bf16(f"model.visual.blocks.{block}.mlp", 14672, 1152)


def dense(layers=32, hidden=4096, width=14336, heads=32, kv_heads=8, vocabulary=128256, tied=False, **more):
    """A config and its tensors; by default, the sizes of Llama 3 8B."""
    config = {
        "model_type": "llama",
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": width,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "max_position_embeddings": 8192,
        "tie_word_embeddings": tied,
        **more,
    }
    listed = [*bf16("model.embed_tokens", vocabulary, hidden), *bf16("model.norm", hidden)]
    listed += [] if tied else bf16("lm_head", vocabulary, hidden)
    for at in (f"model.layers.{layer}" for layer in range(layers)):
        for name, rows in (("q", heads), ("k", kv_heads), ("v", kv_heads), ("o", heads)):
            listed += bf16(f"{at}.self_attn.{name}_proj", rows * hidden // heads, hidden)
        listed += [*mlp(f"{at}.mlp", width, hidden, bf16), *bf16(f"{at}.input_layernorm", hidden)]
        listed += bf16(f"{at}.post_attention_layernorm", hidden)
    return config, listed


def files(config, listed, shards=1):
    """Each file's name and content."""
    listed, made, index = list(listed), {"config.json": json.dumps(config).encode()}, {}
    each = math.ceil(len(listed) / shards)
    for number in range(shards):
        file, header, end = f"model.safetensors-{number + 1:05}-of-{shards:05}.safetensors", {}, 0
        for name, dtype, shape in listed[number * each : (number + 1) * each]:
            size = math.prod(shape) * WIDTH[dtype]
            header[name], index[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}, file
            end += size
        made[file] = packed(header, b"")
    return {**made, "model.safetensors.index.json": json.dumps({"weight_map": index}).encode()}


@cache
def qwen_files():
    return files(QWEN, qwen_tensors(), shards=94)


def write(folder, made):
    folder.mkdir(parents=True)
    for name, content in made.items():
        (folder / name).write_bytes(content)
    return folder


def summary(made):
    return tensors.summary("made-up", made, lambda name: BytesIO(made[name]), readers=1)
