"""The sizes in a checkpoint's config.json, whichever names its architecture gives them."""

from collections.abc import Mapping
from typing import Any

from sublet_node.findings import refusal

_NESTED = ("text_config", "llm_config", "language_config")
_NAMES = {
    "layers": ("num_hidden_layers", "n_layer", "n_layers", "num_layers"),
    "hidden": ("hidden_size", "n_embd", "d_model"),
    "heads": ("num_attention_heads", "n_head", "n_heads"),
    "kv_heads": ("num_key_value_heads", "num_kv_heads", "n_head_kv", "multi_query_group_num"),
    "context": ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length"),
    "experts": ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"),
    "active_experts": ("num_experts_per_tok", "experts_per_token", "moe_topk", "moe_k"),
    "expert_width": ("moe_intermediate_size", "intermediate_size"),
    "width": ("intermediate_size", "n_inner", "ffn_hidden_size"),
}


class Config:
    def __init__(self, published: Mapping[str, Any], overrides: Mapping[str, Any] | None = None) -> None:
        top = _merged(published, overrides or {})
        nested: dict[str, Any] = next((top[name] for name in _NESTED if isinstance(top.get(name), dict)), {})
        self.values = {**top, **nested}
        self.model_type = str(self.values.get("model_type", "unnamed"))
        self.layers, self.hidden = self.size("layers"), self.size("hidden")
        if not (self.layers and self.hidden):
            message = f"config.json gives no {_NAMES['hidden' if self.layers else 'layers'][0]}, so there is no plan"
            raise refusal("checkpoint-source", message, "Use a language model, or set cpu-offload-gb by hand.")
        self.heads = self.size("heads")
        self.kv_heads = self.size("kv_heads") or self.heads
        self.head_size = self.size("head_dim") or self.hidden // (self.heads or 1)
        quantization = self.values.get("quantization_config")
        self.quantization: dict[str, Any] = quantization if isinstance(quantization, dict) else {}

    def size(self, name: str) -> int:
        """0 if it is absent. Of a size that differs from layer to layer, the largest."""
        for value in map(self.values.get, _NAMES.get(name, (name,))):
            if sizes := [each for each in (value if isinstance(value, list) else [value]) if type(each) is int]:
                return max(0, *sizes)
        return 0

    def layer_type(self, index: int) -> str | None:
        types = self.values.get("layer_types")
        return str(types[index]) if isinstance(types, list) and index < len(types) else None


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    nested = {name: _merged(base[name], over[name]) for name in _NESTED if _both_mappings(base, over, name)}
    return {**base, **over, **nested}


def _both_mappings(base: Mapping[str, Any], over: Mapping[str, Any], name: str) -> bool:
    return isinstance(base.get(name), dict) and isinstance(over.get(name), dict)
