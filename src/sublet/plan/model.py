"""A checkpoint's tensors as the parameters that one GPU holds once vLLM has loaded them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from math import ceil
from typing import Any

from sublet.engines.vllm import releases
from sublet.plan import architectures
from sublet.plan.config import Config
from sublet.plan.settings import Settings
from sublet_node.findings import refusal

_FLOAT_BYTES = {"F64": 8, "F32": 4, "F16": 2, "BF16": 2}
_PARTS = {
    "tower": r"(^|\.)(visual|vision_\w+|audio_\w+|multi_modal_projector|mm_projector|patch_merger)\.",
    "not loaded": r"\.inv_freq$|\.attn\.(masked_)?bias$",
    "drafter": r"(^|\.)mtp\.",
    "embedding": r"(^|\.)(embed|embed_tokens|embed_in|embeddings?|wte|(word|tok)_embeddings)\.",
    "head": r"(^|\.)(head|lm_head|embed_out|output|output_layer|unembedding)\.",
}
_LAYER = re.compile(r"(?:^|\.)(?:layers|layer|h|blocks)\.(\d+)\.(.+)")
_ROUTERS = re.compile(r"\.(gate|router|shared_expert_gate)\.")
_ON_EVERY_GPU = re.compile(
    rf"{_ROUTERS.pattern}|\.(q_a_proj|kv_a_proj_with_mqa|wq_a|wkv|wkv_a_with_mqa|indexer|compressor)\.|\.hc_"
)
_KEYS_AND_VALUES = re.compile(r"\.([kv]_proj|w[kv])\.")
# vLLM joins these into one parameter, and offloading and pinning go by the parameter.
_JOINED = [
    (re.compile(pattern), joined)
    for pattern, joined in (
        (r"\.block_sparse_moe\.input_linear\.", ".block_sparse_moe.experts.w1."),
        (r"\.block_sparse_moe\.output_linear\.", ".block_sparse_moe.experts.w2."),
        (r"\.experts\.(\*\.)?(gate_up_proj|gate_proj|up_proj|w1|w3)([._]|$)", ".experts.w13_"),
        (r"\.experts\.(\*\.)?(down_proj|w2)([._]|$)", ".experts.w2_"),
        (r"\.(w13|w2)_(blocks)?$", r".\1_weight"),
        (r"\.[qkv]_proj\.", ".qkv_proj."),
        (r"\.(gate|up)_proj\.", ".gate_up_proj."),
        (r"\.in_proj_(qkv|z)\.", ".in_proj_qkvz."),
        (r"\.in_proj_[ab]\.", ".in_proj_ba."),
    )
]


@dataclass(frozen=True)
class Parameter:
    name: str  # within its layer, with a leading dot
    size: int

    @property
    def is_expert(self) -> bool:
        return ".experts." in self.name


@dataclass
class Model:
    config: Config
    dtype_bytes: int
    layers: list[list[Parameter]] = field(default_factory=list)  # each in the order in which vLLM offloads them
    embedding: int = 0
    head: int = 0  # 0 if it is tied to the embedding
    final: int = 0
    towers: int = 0
    vocabulary: int = 0

    @property
    def tables(self) -> int:
        """Built as the model loads, and counted by vLLM among its weights."""
        return self.config.rotary_values * self.dtype_bytes

    def names(self, layer: int) -> str:
        return " ".join(parameter.name for parameter in self.layers[layer])

    def outside_layers(self, stage: int, stages: int) -> int:
        layout = architectures.layout(self.config.model_type) or architectures.UNKNOWN
        first, last = stage == 0, stage == stages - 1
        has_head = last or layout.head_everywhere
        has_embedding = first or layout.embedding_everywhere or (has_head and not self.head)
        return self.embedding * has_embedding + self.head * has_head + self.final * last + self.towers + self.tables


def load(summary: Mapping[str, Any], settings: Settings) -> Model:
    """From `sublet_node.weights.tensors.summary`, for one GPU of a tensor-parallel group."""
    config = Config(summary["config"], settings.overrides)
    # With auto, a float32 checkpoint is loaded at half the size.
    model = Model(config, dtype_bytes=4 if settings.dtype in ("float", "float32") else 2)
    layers: dict[int, dict[str, int]] = {}
    experts = ".experts.routed_experts." if releases.names_routed_experts(settings.release) else ".experts."
    for name, tensor in summary["tensors"].items():
        part, layer = _part(name), _LAYER.search(name)
        if part == "not loaded":
            continue
        size = _loaded_size(name, tensor, model, settings) // _ways(name, tensor, config, settings)
        if part == "tower":
            model.towers += 0 if settings.text_only else size
        elif part == "drafter" or (layer and int(layer[1]) >= config.layers):
            model.final += size * settings.drafts_with_mtp
        elif layer:
            parameters, joined = layers.setdefault(int(layer[1]), {}), _joined(f".{layer[2]}")
            joined = joined.replace(".experts.", experts)
            parameters[joined] = parameters.get(joined, 0) + size
        elif part == "embedding":
            model.embedding += size
            model.vocabulary = max([model.vocabulary, *tensor["shape"][:1]])
        elif part == "head":
            model.head += 0 if config.values.get("tie_word_embeddings") else size
        else:
            model.final += size
    if len(layers) < config.layers:
        message = f"config.json gives {config.layers} layers, and the checkpoint's tensors name {len(layers)}"
        raise refusal("checkpoint-source", message, "Check for missing shards, or set cpu-offload-gb by hand.")
    model.layers = [sorted((Parameter(*each) for each in layers[n].items()), key=_order) for n in sorted(layers)]
    return model


@cache
def _part(name: str) -> str | None:
    return next((part for part, pattern in _PARTS.items() if re.search(pattern, name)), None)


@cache
def _joined(name: str) -> str:
    for pattern, joined in _JOINED:
        name = pattern.sub(joined, name)
    return name


def _order(parameter: Parameter) -> tuple[int, int]:
    """Attention, the MLP, its experts, and the norms; a module's weights come before their scales."""
    module = parameter.name.split(".")[1]
    rank = 3 if "norm" in module else 2 if parameter.is_expert else 0 if "attn" in module else 1
    return rank, -parameter.size


def _loaded_size(name: str, tensor: Mapping[str, Any], model: Model, settings: Settings) -> int:
    if not (width := _FLOAT_BYTES.get(tensor["dtype"])):
        is_padded = ".experts." in name and model.config.quantization.get("quant_method") == "mxfp4"
        return int(tensor["bytes"] * (_mxfp4_padding(model.config, settings) if is_padded else 1))
    count: int = tensor["bytes"] // width
    if re.search(r"(weight|input)_scale", name) and model.config.quantization.get("quant_method") == "fp8":
        return count * 4
    is_matrix = len(tensor["shape"]) > 1 and _LAYER.search(name) and not _ROUTERS.search(name)
    if is_matrix and settings.quantization == "fp8" and not model.config.quantization:
        return count
    return count * model.dtype_bytes


def _mxfp4_padding(config: Config, settings: Settings) -> float:
    """For Marlin, the kernel of workstation cards, which pads the most."""
    columns = config.size("expert_width") // settings.expert_ways or 128
    return ceil(columns / 128) * 128 / columns * ceil(config.hidden / 256) * 256 / config.hidden


def _ways(name: str, tensor: Mapping[str, Any], config: Config, settings: Settings) -> int:
    """Among how many GPUs a tensor is divided."""
    if ".experts." in _joined(name):
        return settings.tp * settings.dp
    if len(tensor["shape"]) < 2 or _ON_EVERY_GPU.search(name):
        return 1
    return min(settings.tp, config.kv_heads or settings.tp) if _KEYS_AND_VALUES.search(name) else settings.tp
