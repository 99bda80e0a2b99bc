"""What each layer of a GGUF holds, and what llama.cpp keeps for it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sublet.engines.serve_flags import Flags
from sublet_node.findings import refusal
from sublet_node.weights import gguf

MOST_LAYERS = 1024
USUAL_SLOTS, USUAL_BATCH = 4, 512
_LAYER = re.compile(r"blk\.(\d{1,4})\.(.*)")
_EXPERTS = re.compile(r"ffn_(up|down|gate|gate_up)_(ch)?exps")  # as n-cpu-moe matches them
_BYTES = {name.lower(): size / values for name, values, size in gguf.TYPES.values()}


@dataclass(frozen=True)
class Layer:
    experts: int
    other: int
    cache: int  # for the whole context, or every slot's recurrent state


@dataclass(frozen=True)
class Model:
    layers: list[Layer]
    embeddings: int  # They stay in RAM.
    output: int
    context: int
    working: int
    active_share: float  # of the experts, for each token
    has_windows: bool


def count(flags: Flags, name: str, default: int) -> int:
    """llama.cpp takes 0 or less, or a word, for its own choice."""
    return int(value) if str(value := flags.get(name)).isdecimal() and int(value) else default  # type: ignore[arg-type]


def load(summary: Mapping[str, Any], flags: Flags) -> Model:
    metadata, tensors = {**summary["gguf"], **_overrides(flags)}, summary["tensors"]

    def size(key: str, layer: int = 0) -> int:
        value = metadata.get(f"{metadata.get('general.architecture')}.{key}", 0)
        value = value[min(layer, len(value) - 1)] if value and isinstance(value, list) else value
        return value if type(value) is int and value > 0 else 0

    if not 0 < size("block_count") <= MOST_LAYERS:
        raise refusal("checkpoint-source", "The GGUF gives no number of layers", "Use a language model's GGUF.")
    held: list[dict[str, int]] = [{} for _ in range(size("block_count"))]
    for name, tensor in tensors.items():
        if (parts := _LAYER.fullmatch(name)) and int(parts[1]) < len(held):
            held[int(parts[1])][parts[2]] = tensor["bytes"]
    context, hidden = count(flags, "ctx-size", size("context_length")), size("embedding_length")
    key_bytes, value_bytes = (_BYTES.get(str(flags.get(f"cache-type-{each}")).lower(), 2) for each in "kv")

    def cache(layer: int) -> float:
        if any(name.startswith("ssm_") for name in held[layer]):
            inner, state = size("ssm.inner_size"), size("ssm.state_size")
            values = (size("ssm.conv_kernel") - 1) * (inner + 2 * size("ssm.group_count") * state) + state * inner
            return 4 * values * count(flags, "parallel", USUAL_SLOTS)
        if not any(name.startswith(("attn_k", "attn_qkv")) for name in held[layer]):
            return 0
        heads = size("attention.head_count", layer) or 1
        key, value = (size(f"attention.{each}_length") or hidden // heads for each in ("key", "value"))
        is_latent = bool(size("attention.key_length_mla"))  # Its values are a part of its keys.
        per_head = key * key_bytes + value * value_bytes * (not is_latent)
        return context * (size("attention.head_count_kv", layer) or heads) * per_head

    layers = []
    for number, own in enumerate(held):
        experts = sum(each for name, each in own.items() if _EXPERTS.match(name))
        layers.append(Layer(experts, sum(own.values()) - experts, int(cache(number))))
    outside = {name: tensor["bytes"] for name, tensor in tensors.items() if not name.startswith("blk.")}
    embeddings = sum(each for name, each in outside.items() if "token_embd" in name)
    tied = outside.get("token_embd.weight", 0) * ("output.weight" not in outside)
    vocabulary = metadata.get("tokenizer.ggml.tokens.count") or size("vocab_size")
    # A batch's logits and activations in float32, and its attention mask.
    working = count(flags, "ubatch-size", USUAL_BATCH) * (4 * (2 * vocabulary + 8 * hidden) + 2 * context)
    share = size("expert_used_count") / size("expert_count") if size("expert_count") else 1
    output = sum(outside.values()) - embeddings + tied
    return Model(layers, embeddings, output, context, working, share, bool(size("attention.sliding_window")))


def _overrides(flags: Flags) -> Mapping[str, Any]:
    return {key: int(value) for key, value in re.findall(r"([\w.]+)=int:(\d{1,12})", str(flags.get("override-kv")))}
