"""The sizes in a checkpoint's config.json or params.json, whichever names its architecture gives them."""

from collections.abc import Mapping
from typing import Any

from sublet.plan import architectures
from sublet_node.findings import refusal

_NESTED = ("thinker_config", "text_config", "llm_config", "language_config", "moe", "attn_config", "ffn_config")
_NAMES = {
    "layers": ("num_hidden_layers", "n_layer", "n_layers", "num_layers"),
    "hidden": ("hidden_size", "n_embd", "d_model", "dim", "n_embed"),
    "heads": ("num_attention_heads", "n_head", "n_heads"),
    "kv_heads": (
        *("num_key_value_heads", "num_kv_heads", "n_kv_heads", "kv_n_heads", "n_head_kv"),
        *("multi_query_group_num", "num_attention_groups"),
    ),
    "context": ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "model_max_length"),
    "experts": ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"),
    "active_experts": (
        *("num_experts_per_tok", "num_experts_per_token", "experts_per_token"),
        *("moe_topk", "moe_top_k", "moe_k", "top_k_experts"),
    ),
    "expert_width": ("moe_intermediate_size", "expert_hidden_dim", "intermediate_size", "hidden_dim"),
    "width": ("intermediate_size", "n_inner", "ffn_hidden_size", "hidden_dim"),
    "sliding": ("sliding_window",),
    "chunked": ("attention_chunk_size",),
    "draft_layers": ("num_nextn_predict_layers", "mtp_num_hidden_layers"),
    "mamba_heads": ("mamba_num_heads", "mamba_n_heads"),
    "mamba_head_size": ("mamba_head_dim", "mamba_d_head"),
    "mamba_state": ("ssm_state_size", "mamba_d_state", "state_size"),
    "mamba_groups": ("n_groups", "mamba_n_groups"),
    "mamba_taps": ("conv_kernel", "mamba_d_conv"),
}
_LISTS_OF_LAYERS = ("layer_types", "layers_block_type", "hybrid_override_pattern")


class Config:
    def __init__(self, published: Mapping[str, Any], overrides: Mapping[str, Any] | None = None) -> None:
        given = _merged(published, overrides or {})
        for name in _NESTED:
            given |= {key: value for key, value in _mapping(given, name).items() if value != ""}
        self.model_type = str(given.get("model_type", "mistral" if "dim" in given else "unnamed"))
        # Mistral's params.json has the same sizes under names of its own.
        self.values = given if "dim" in given else {**architectures.defaults(self.model_type), **given}
        if not self.size("layers"):
            listed = (len(given[name]) for name in _LISTS_OF_LAYERS if isinstance(given.get(name), list | str))
            self.values["num_hidden_layers"] = next(listed, 0)
        self.layers, self.hidden = self.size("layers"), self.size("hidden")
        if not (self.layers and self.hidden):
            message = f"config.json gives no {_NAMES['hidden' if self.layers else 'layers'][0]}, so there is no plan"
            raise refusal("checkpoint-source", message, "Use a language model, or set cpu-offload-gb by hand.")
        self.heads = self.size("heads")
        self.kv_heads = self.size("kv_heads") or (1 if given.get("multi_query") is True else self.heads)
        self.head_size = self.size("head_dim") or self.hidden // (self.heads or 1)
        self.quantization = _mapping(given, "quantization_config")
        self.vision = {name: size for name, size in _mapping(given, "vision_config").items() if type(size) is int}

    @property
    def has_quantized_cache(self) -> bool:
        """vLLM then takes an FP8 cache without being asked."""
        keys = {**_mapping(self.quantization, "quantization"), **self.quantization}
        return bool(keys.get("kv_cache_scheme") or keys.get("kv_cache_quant_algo"))

    @property
    def rotary_values(self) -> int:
        """In the table of cosines and sines, which vLLM builds for the model's longest context whatever is asked."""
        rope = {**self.values, **_mapping(self.values, "rope_scaling"), **_mapping(self.values, "rope_parameters")}
        share = rope.get("partial_rotary_factor")
        width = self.size("qk_rope_head_dim") or self.head_size * (share if isinstance(share, float) else 1)
        factor = rope.get("factor") if "linear" in (rope.get("rope_type"), rope.get("type")) else None
        stretch = factor if isinstance(factor, int | float) else 4 if "mrope_section" in rope else 1
        positions = self.size("max_position_embeddings") * stretch
        return int(positions * width)

    def size(self, name: str) -> int:
        """0 if it is absent. Of a size that differs from layer to layer, the largest."""
        for value in map(self.values.get, _NAMES.get(name, (name,))):
            if sizes := [each for each in (value if isinstance(value, list) else [value]) if type(each) is int]:
                return max(0, *sizes)
        return 0

    def layer_type(self, index: int) -> str | None:
        """Where only some layers slide and the config does not say which, none is taken to."""
        if isinstance(types := self.values.get("layer_types"), list):
            return str(types[index]) if index < len(types) else None
        if every := self.size("sliding_window_pattern") or self.size("_sliding_window_pattern"):
            local = "chunked_attention" if self.size("chunked") else "sliding_attention"
            return local if (index + 1) % every else "full_attention"
        return "sliding_attention" if self.model_type in architectures.ALL_SLIDE else None

    def compression(self, index: int) -> int:
        """How many tokens the layer keeps as one, or 0."""
        ratios = self.values.get("compress_ratios")
        ratio = ratios[index] if isinstance(ratios, list) and index < len(ratios) else 0
        return ratio if type(ratio) is int and ratio > 1 else 0


def _mapping(values: Mapping[str, Any], name: str) -> dict[str, Any]:
    return dict(values[name]) if isinstance(values.get(name), dict) else {}


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    nested = {name: _merged(base[name], over[name]) for name in _NESTED if _both_mappings(base, over, name)}
    return {**base, **over, **nested}


def _both_mappings(base: Mapping[str, Any], over: Mapping[str, Any], name: str) -> bool:
    return isinstance(base.get(name), dict) and isinstance(over.get(name), dict)
