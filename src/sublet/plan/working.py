"""GPU memory beside the weights and the KV cache. vLLM measures it with a dummy batch; here it is added up by cause."""

from sublet.engines.vllm import releases
from sublet.plan import cache
from sublet.plan.model import Model
from sublet.plan.settings import GIB, Settings

# The sampler sorts each sequence's logits, and so holds them several times over.
_BYTES_PER_LOGIT = 15
# Outside torch: libraries' handles, and under TP the buffers of all-reduce, which are large where NVLink is usual.
_OUTSIDE, _OUTSIDE_WITH_TP = GIB // 4, int(2.1 * GIB)
_GRAPHS, _GRAPHS_PER_LAYER = GIB // 4, GIB // 60
_CUDA_CONTEXT = GIB // 2
_INDEXER_LOGITS = GIB // 2
# Encoders that take an image at its own size are profiled with the largest.
_LARGEST_IMAGE_TOKENS = 16384

# Not used by the plan, and kept for programs that import them.
ALLOWANCE, USUAL_BATCHED_TOKENS = GIB, 8192


def working(model: Model, settings: Settings, layers: range | None = None) -> int:
    """On each GPU of the stage that has these layers; by default, all of them."""
    layers = layers or range(len(model.layers))
    tokens, is_last = settings.batch.tokens, layers.stop == len(model.layers)
    sampled = min(tokens, settings.batch.sequences * (1 + settings.draft_tokens))
    sampler = sampled * model.vocabulary * _BYTES_PER_LOGIT + tokens * model.config.hidden * model.dtype_bytes
    # These follow one another, so the largest counts.
    peak = max(_layer(model, settings), sampler * is_last, _encoder(model, settings) * (layers.start == 0))
    kept = _OUTSIDE_WITH_TP if settings.tp * settings.dp > 1 and settings.has_large_gpus else _OUTSIDE
    kept += _workspaces(model, settings) + graphs(settings, layers) * releases.budgets_graphs(settings.release)
    if settings.takes_what_is_free:
        kept += _CUDA_CONTEXT + max(GIB, peak * 3 // 4)
    return kept + peak


def graphs(settings: Settings, layers: range) -> int:
    """vLLM captures batches of up to twice max-num-seqs tokens, and no more than 512."""
    if settings.eager:
        return 0
    return _GRAPHS + _GRAPHS_PER_LAYER * len(layers) * min(256, settings.batch.sequences) // 256


def _layer(model: Model, settings: Settings) -> int:
    config, size, tokens = model.config, model.config.size, settings.batch.tokens
    dense = size("width") or (size("expert_width") if size("experts") else 4 * config.hidden)
    values = tokens * (4 * config.hidden + 3 * dense // settings.tp)
    if size("kv_lora_rank"):  # Room to expand a chunk of the latent cache for every head.
        chunk = min(8 * cache.context(model, settings), 1 << 16)
        values += chunk * (config.heads // settings.tp) * (size("qk_nope_head_dim") + size("v_head_dim"))
    if size("compress_ratios"):
        # Four residual streams, in and out, and queries for every head, which are padded to 64.
        values += tokens * (8 * config.hidden + 2 * max(64, config.heads // settings.tp) * config.head_size)
    return values * model.dtype_bytes + _INDEXER_LOGITS * bool(size("index_topk"))


def _workspaces(model: Model, settings: Settings) -> int:
    """Kept from the first batch on: the experts' intermediate results, and a sparse layer's keys and choices."""
    config, size = model.config, model.config.size
    width = size("expert_width") // settings.expert_ways
    routed = settings.batch.tokens * settings.dp * size("active_experts")
    experts = routed * (max(width, config.hidden) + max(2 * width, config.hidden)) * model.dtype_bytes
    keys = 40 * cache.context(model, settings) * cache.indexer_entry(model) * bool(size("index_topk"))
    chosen = settings.batch.tokens * size("index_topk") * 4
    return experts + keys // (4 if size("compress_ratios") else 1) + chosen


def _encoder(model: Model, settings: Settings) -> int:
    """Four patches make a token. Where the config gives no sizes, those of SigLIP's tower, the commonest."""
    if not model.towers:
        return 0
    tower = model.config.vision
    any_size = "spatial_merge_size" in tower or model.config.model_type.startswith("qwen")
    patches = 4 * max(settings.batch.tokens, _LARGEST_IMAGE_TOKENS * any_size)
    hidden, width = tower.get("hidden_size", 1152), tower.get("intermediate_size", 4304)
    return patches * (4 * hidden + 2 * width // settings.tp) * model.dtype_bytes
