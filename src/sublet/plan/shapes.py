"""Which parallel sizes a model allows, and how its layers are shared among the stages."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from sublet.engines.vllm import releases
from sublet.plan import architectures
from sublet.plan.config import Config
from sublet.plan.settings import Settings
from sublet_node.weights.stages import even_split as even_split


def obstacles(config: Config, settings: Settings, gpus: int) -> Iterator[str]:
    """Why vLLM would refuse this shape."""
    tp, pp, split = settings.tp, settings.pp, settings.layer_split
    if (needed := tp * pp * settings.dp) > gpus:
        yield f"it needs {needed} GPUs, and the inventory lends {gpus}"
    if pp > config.layers:
        yield f"{config.layers} layers cannot fill {pp} stages"
    if split and (len(split), sum(split)) != (pp, config.layers):
        yield f"layer_split must share {config.layers} layers among {pp} stages, not {sum(split)} among {len(split)}"
    pipelines = releases.pipelines_most_drafters(settings.release)
    if pp > 1 and settings.drafts_with_mtp and not (pipelines or config.model_type in architectures.PIPELINED_DRAFTERS):
        yield f"vLLM {settings.release} cannot draft with this model's MTP layers in a pipeline"
    if tp % settings.dcp:
        yield f"decode-context-parallel-size {settings.dcp} does not divide {tp} GPUs"
    experts = config.size("experts")
    expert_width = config.size("expert_width") if experts and not settings.expert_parallel else 0
    dense_width = 0 if experts else config.size("width")
    divided = {
        "attention heads": config.heads,
        "linear-attention key heads": config.size("linear_num_key_heads"),
        "KV heads": config.kv_heads if config.kv_heads > tp else 0,
        "MLP columns": expert_width or dense_width,
    }
    if uneven := next((f"{count} {what}" for what, count in divided.items() if count % tp), None):
        yield f"{uneven} cannot be divided among {tp} GPUs"
    elif 0 < config.kv_heads < tp and tp % config.kv_heads:
        yield f"{config.kv_heads} KV heads cannot be copied evenly to {tp} GPUs"
    elif tp > 1 and (block := _quantization_block(config)) and (columns := divided["MLP columns"] // tp) % block:
        yield f"each GPU would get {columns} MLP columns, which is not a whole number of quantized blocks of {block}"


def _quantization_block(config: Config) -> int:
    block = config.quantization.get("weight_block_size")
    return block[0] if isinstance(block, list) and block and type(block[0]) is int else 0


def balanced_split(layers: Sequence[int], rooms: Sequence[int]) -> tuple[int, ...]:
    """Runs of layers, at least one for each stage, such that the worst excess over a stage's room is least."""
    before = [0, *accumulate(layers)]
    # By the number of layers placed so far: the worst excess, and the split that has it.
    best = {end: (before[end] - rooms[0], [end]) for end in range(1, len(layers) + 1)}
    for stage, room in enumerate(rooms[1:], 1):
        earlier, best = best, {}
        for end in range(stage + 1, len(layers) + 1):
            worst, start = min(
                (max(earlier[start][0], before[end] - before[start] - room), start) for start in range(stage, end)
            )
            best[end] = (worst, [*earlier[start][1], end - start])
    return tuple(best[len(layers)][1])
