"""How vLLM's model classes differ in what they keep on a pipeline stage. Read from its source."""

from typing import NamedTuple

READ_FROM = "0.19.1"


class Layout(NamedTuple):
    embedding_everywhere: bool
    head_everywhere: bool


_ENDS_ONLY = "llama llama4 mistral phi3 qwen2 qwen3 deepseek_v2 deepseek_v3 glm4_moe minimax_m2"
_EMBEDDING_EVERYWHERE = "qwen3_5 qwen3_5_moe"
_BOTH_EVERYWHERE = "qwen2_moe qwen3_moe qwen3_next mixtral gpt_oss olmoe granitemoe gemma2 gemma3 jamba nemotron_h"

# The most that any class keeps, so that an unknown one errs towards fitting in practice.
UNKNOWN = Layout(embedding_everywhere=True, head_everywhere=True)
_KNOWN = {
    **dict.fromkeys(_ENDS_ONLY.split(), Layout(embedding_everywhere=False, head_everywhere=False)),
    **dict.fromkeys(_EMBEDDING_EVERYWHERE.split(), Layout(embedding_everywhere=True, head_everywhere=False)),
    **dict.fromkeys(_BOTH_EVERYWHERE.split(), UNKNOWN),
}


def layout(model_type: str) -> Layout | None:
    return _KNOWN.get(model_type.removesuffix("_text"))
