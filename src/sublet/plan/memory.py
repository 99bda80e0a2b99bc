"""GPU memory beside the weights: the KV cache, which follows from the config, and working memory, which is a guess."""

from sublet.plan.model import Model
from sublet.plan.settings import GIB, Settings

# Without max-num-seqs vLLM admits hundreds of requests, and nobody would offload weights to hold them all at once.
USUAL_SEQUENCES = 4
USUAL_BATCHED_TOKENS = 8192
# For NCCL's buffers and the kernels' workspaces, and again for CUDA graphs.
ALLOWANCE = GIB


def context(model: Model, settings: Settings) -> int:
    return settings.context or model.config.size("context") or 2048


def kind(model: Model, index: int) -> str:
    """Of a layer's cache: full, sliding, latent, linear, mamba or none."""
    names = " ".join(parameter.name for parameter in model.layers[index])
    config, declared = model.config, model.config.layer_type(index)
    if declared == "linear_attention" or ".linear_attn." in names:
        return "linear"
    if ".A_log" in names:
        return "mamba"
    if not any(word in names for word in ("attn", "attention", "qkv")):
        return "none"
    if config.size("kv_lora_rank"):
        return "latent"
    # Where only some layers slide and the config does not list them, all count as full.
    all_slide = config.model_type in ("mistral", "mixtral", "phi3") and not declared
    return "sliding" if config.size("sliding_window") and (all_slide or declared == "sliding_attention") else "full"


def cache_per_token(model: Model, settings: Settings, index: int) -> int:
    config, of_layer = model.config, kind(model, index)
    width = 1 if settings.cache_dtype.startswith("fp8") else model.dtype_bytes if settings.cache_dtype == "auto" else 2
    if of_layer == "latent":
        return (config.size("kv_lora_rank") + config.size("qk_rope_head_dim")) * width
    return 2 * max(1, config.kv_heads // settings.tp) * config.head_size * width * (of_layer in ("full", "sliding"))


def cache_per_request(model: Model, settings: Settings, index: int) -> int:
    """Of one layer on one GPU, at the full context."""
    tokens, of_layer = context(model, settings), kind(model, index)
    if of_layer in ("linear", "mamba"):
        return _state(model, of_layer) // settings.tp
    if of_layer == "sliding":
        tokens = min(tokens, model.config.size("sliding_window") + (settings.batched_tokens or USUAL_BATCHED_TOKENS))
    return tokens * cache_per_token(model, settings, index)


def _state(model: Model, of_layer: str) -> int:
    """A recurrent layer keeps a convolution's last inputs and one matrix, however long the request."""
    size = model.config.size
    if of_layer == "linear":
        keys = size("linear_num_key_heads") * size("linear_key_head_dim")
        inner, depth = size("linear_num_value_heads") * size("linear_value_head_dim"), size("linear_key_head_dim")
        convolution = (2 * keys + inner) * max(0, size("linear_conv_kernel_dim") - 1)
    else:
        inner = size("mamba_num_heads") * size("mamba_head_dim") or (size("mamba_expand") or 2) * model.config.hidden
        depth = size("ssm_state_size") or size("mamba_d_state") or size("state_size")
        convolution = inner * 3
    matrix_bytes = 4 if model.config.values.get("mamba_ssm_dtype") == "float32" else model.dtype_bytes
    return convolution * model.dtype_bytes + inner * depth * matrix_bytes


def working(model: Model, settings: Settings) -> int:
    """vLLM measures this with a dummy batch. Here: the activations of the widest MLP, and the allowances."""
    config = model.config
    if active := config.size("active_experts"):
        widest = active * (3 * config.size("expert_width") // settings.tp + config.hidden)
    else:
        widest = 3 * (config.size("width") or 4 * config.hidden) // settings.tp
    activations = (settings.batched_tokens or USUAL_BATCHED_TOKENS) * (4 * config.hidden + widest) * model.dtype_bytes
    return activations + ALLOWANCE * (1 if settings.eager else 2)
