"""What each layer keeps of a request on one GPU, before vLLM pads it to pages."""

from typing import NamedTuple

from sublet.plan.model import Model
from sublet.plan.settings import Settings

# Without max-num-seqs vLLM admits hundreds of requests, and nobody would offload weights to hold them all at once.
USUAL_SEQUENCES = 4
STATES = ("linear", "mamba")
# A sparse latent cache in FP8 keeps its rotary part in 16 bits, and four scales.
_SPARSE_FP8_EXTRA = 64 + 16


class Holding(NamedTuple):
    """One of a layer's caches. Those that are equal share a table of blocks."""

    kind: str
    size: int  # for each token, or of the whole state
    window: int = 0


def context(model: Model, settings: Settings) -> int:
    return settings.context or model.config.size("context") or 2048


def kind(model: Model, index: int) -> str:
    """Of a layer's cache: full, sliding, chunked, latent, compressed, linear, mamba or none."""
    names, config = model.names(index), model.config
    declared = config.layer_type(index)
    if ".A_log" in names and "attn.A_log" not in names:  # Newer configs call these linear too.
        return "mamba"
    if declared == "linear_attention" or ".linear_attn." in names or ".A_log" in names:
        return "linear"
    shares_an_earlier = index >= config.layers - config.size("num_kv_shared_layers")
    if shares_an_earlier or not _attends(names):
        return "none"
    if config.values.get("compress_ratios"):
        return "compressed"
    if config.size("kv_lora_rank"):
        return "latent"
    return next(
        (each for each in ("sliding", "chunked") if declared == f"{each}_attention" and config.size(each)), "full"
    )


def _attends(names: str) -> bool:
    return any(word in names for word in (".attn.", "_attn.", "attention.", "qkv"))


def holdings(model: Model, settings: Settings, index: int) -> list[Holding]:
    of_layer = kind(model, index)
    if of_layer in STATES:
        beside = of_layer == "mamba" and _attends(model.names(index))  # Falcon-H1 has both in a layer.
        full = [Holding("full", _keys_and_values(model, settings, "full"))] if beside else []
        return [Holding(of_layer, _state(model, settings, of_layer)), *full]
    if of_layer == "none":
        return []
    return [Holding(of_layer, cache_per_token(model, settings, index), model.config.size(of_layer))]


def of_drafter(model: Model, settings: Settings) -> list[Holding]:
    """The checkpoint's own drafting layers attend to the whole context."""
    if model.config.size("kv_lora_rank"):
        holding = Holding("latent", _latent(model, settings))
    else:
        holding = Holding("full", _keys_and_values(model, settings, "full"))
    return [holding] * (model.config.size("draft_layers") * settings.drafts_with_mtp)


def cache_per_token(model: Model, settings: Settings, index: int) -> int:
    of_layer = kind(model, index)
    if of_layer == "latent":
        return _latent(model, settings)
    if of_layer == "compressed":
        ratio = model.config.compression(index)
        return ratio and compressed_entry(model, settings) // ratio
    return 0 if of_layer in (*STATES, "none") else _keys_and_values(model, settings, of_layer)


def cache_per_request(model: Model, settings: Settings, index: int) -> int:
    """Of one layer on one GPU, at the full context."""
    return sum(each.size * tokens_held(model, settings, each) for each in holdings(model, settings, index))


def tokens_held(model: Model, settings: Settings, holding: Holding) -> int:
    if holding.kind in STATES:
        return 1
    if holding.window:
        return min(context(model, settings), holding.window + settings.tokens_in_flight)
    return -(-context(model, settings) // settings.context_ways)


def value_bytes(model: Model, settings: Settings) -> float:
    asked = settings.cache_dtype
    if asked == "auto":
        return 1 if model.config.has_quantized_cache else model.dtype_bytes
    if asked == "nvfp4":
        return 9 / 16  # with a scale for every 16 values
    return 1 if asked.startswith(("fp8", "int8")) or asked.endswith("_ds_mla") else 2


def _keys_and_values(model: Model, settings: Settings, of_layer: str) -> int:
    config = model.config
    heads, size = config.kv_heads, config.head_size
    if of_layer == "full":
        heads, size = config.size("num_global_key_value_heads") or heads, config.size("global_head_dim") or size
    both = size + (config.size("v_head_dim") or size)
    return int(max(1, heads // settings.tp) * both * value_bytes(model, settings))


def _latent(model: Model, settings: Settings) -> int:
    size, width = model.config.size, value_bytes(model, settings)
    latent = int((size("kv_lora_rank") + size("qk_rope_head_dim")) * width)
    return latent + (_SPARSE_FP8_EXTRA * (width == 1) + indexer_entry(model) if size("index_topk") else 0)


def indexer_entry(model: Model) -> int:
    """A sparse layer's key for choosing tokens: FP8, with a scale."""
    return model.config.size("index_head_dim") + 4


def compressed_entry(model: Model, settings: Settings) -> int:
    """In FP8, which is the default here, the rotary part keeps 16 bits and there are 8 bytes of scales."""
    config = model.config
    if settings.cache_dtype in ("bfloat16", "float16"):
        return 2 * config.head_size
    return config.head_size + config.size("qk_rope_head_dim") + 8


def _state(model: Model, settings: Settings, of_layer: str) -> int:
    """A recurrent layer keeps a convolution's last inputs and one matrix, however long the request."""
    config, size = model.config, model.config.size
    matrix_dtype = config.values.get("mamba_ssm_dtype") or config.values.get("mamba_ssm_cache_dtype")
    if of_layer == "mamba":
        inner = size("mamba_heads") * size("mamba_head_size") or (size("mamba_expand") or 2) * config.hidden
        depth = size("mamba_state")
        channels, taps = inner + 2 * size("mamba_groups") * depth, size("mamba_taps") or 4
    elif isinstance(delta := config.values.get("linear_attn_config"), dict):  # Kimi's
        depth, taps, matrix_dtype = delta.get("head_dim", 0), delta.get("short_conv_kernel_size", 4), "float32"
        inner = delta.get("num_heads", 0) * depth
        channels = 3 * inner
    else:
        depth, taps = size("linear_key_head_dim"), size("linear_conv_kernel_dim") or 1
        inner = size("linear_num_value_heads") * size("linear_value_head_dim")
        channels = 2 * size("linear_num_key_heads") * depth + inner
    if settings.state_dtype != "auto":
        matrix_dtype = settings.state_dtype
    convolution = channels * (taps - 1 + settings.draft_tokens) * model.dtype_bytes
    return int(convolution + inner * depth * (4 if matrix_dtype == "float32" else model.dtype_bytes)) // settings.tp
