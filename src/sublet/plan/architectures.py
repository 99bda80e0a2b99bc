"""How model classes differ in what they keep on a pipeline stage, and in what a config may leave unsaid."""

from typing import Any, NamedTuple

READ_FROM = "0.19.1"


class Layout(NamedTuple):
    embedding_everywhere: bool
    head_everywhere: bool


_ENDS_ONLY = (
    "llama llama4 mistral phi3 qwen2 qwen3 deepseek_v2 deepseek_v3 deepseek_v32 deepseek_v4 glm4_moe glm_moe_dsa "
    "minimax_m2"
)
_EMBEDDING_EVERYWHERE = "qwen3_5 qwen3_5_moe"
_BOTH_EVERYWHERE = (
    "qwen2_moe qwen3_moe qwen3_next mixtral gpt_oss olmoe granitemoe gemma2 gemma3 gemma4 jamba nemotron_h"
)

# The most that any class keeps, so that an unknown one errs towards fitting in practice.
UNKNOWN = Layout(embedding_everywhere=True, head_everywhere=True)
_KNOWN = {
    **dict.fromkeys(_ENDS_ONLY.split(), Layout(embedding_everywhere=False, head_everywhere=False)),
    **dict.fromkeys(_EMBEDDING_EVERYWHERE.split(), Layout(embedding_everywhere=True, head_everywhere=False)),
    **dict.fromkeys(_BOTH_EVERYWHERE.split(), UNKNOWN),
}


# Transformers leaves out of a nested config whatever equals its class's default.
_GEMMA = {
    "num_hidden_layers": 26,
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "max_position_embeddings": 131072,
    "sliding_window": 4096,
    "sliding_window_pattern": 6,
}
_LLAMA = {"num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 11008, "num_attention_heads": 32}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": _LLAMA,
    "mistral": {**_LLAMA, "intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072},
    "gemma2": {**_GEMMA, "max_position_embeddings": 8192, "sliding_window_pattern": 2},
    "gemma3": _GEMMA,
    "cohere2": {"sliding_window": 4096, "sliding_window_pattern": 4},
    "gpt_oss": {"sliding_window_pattern": 2},
    "llama4": {"attention_chunk_size": 8192, "sliding_window_pattern": 4},
}
# Every layer slides, if the config gives a window.
ALL_SLIDE = ("mistral", "mixtral", "phi3")
# Their drafting layers ran in a pipeline before the others' did.
PIPELINED_DRAFTERS = ("glm4_moe_lite", "glm_ocr", "nemotron_h", "bailing_hybrid")


def defaults(model_type: str) -> dict[str, Any]:
    return _DEFAULTS.get(model_type.removesuffix("_text"), {})


def layout(model_type: str) -> Layout | None:
    return _KNOWN.get(model_type.removesuffix("_text"))
