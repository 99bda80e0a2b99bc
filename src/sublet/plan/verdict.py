"""What stops a run, what is worth a warning, and which of its figures are rough."""

from collections.abc import Iterator, Sequence

from sublet.engines.vllm import releases, running
from sublet.plan import architectures, cache, doubt, offload, working
from sublet.plan.machines import Machine
from sublet.plan.sizing import Ram, Sizing
from sublet.trial import Trial
from sublet_node.findings import Finding
from sublet_node.system import amount

FITS, MAY_NOT_FIT, DOES_NOT_FIT = VERDICTS = ("fits", "may not fit", "does not fit")


def findings(sized: Sizing, run: str, advice: str) -> Iterator[Finding]:
    """Only what holds at the better end of every rough figure."""
    for number, stage in enumerate(sized.stages):
        if stage.spare < -stage.doubt:
            if any(gpu.unified for gpu in stage.gpus):
                how = "offloading frees nothing in unified memory"
            elif stage.least_offload > stage.offloadable:
                how = f"only {amount(stage.offloadable)} can be offloaded{_by_names(sized)}"
            else:
                how = f"{amount(stage.offloaded)} is offloaded"
            message = (
                f"Stage {number} of the {run} is {amount(stage.least_offload)} over its GPU budget of "
                f"{amount(stage.budget)}, with {amount(stage.weights)} of weights and {amount(stage.least_cache)} "
                f"of KV cache; {how}"
            )
            yield Finding("gpu-short", message, advice, stage.gpus[0].node)
    if sized.lacks_blocks(1) and all(stage.spare >= -stage.doubt for stage in sized.stages):
        yield Finding("gpu-short", *_few_blocks(sized, run))
    for node in sized.nodes:
        if not node.fits:
            yield Finding("ram-short", _ram_shortage(node, run), advice + _ram_advice(node), node.machine.name)


def _few_blocks(sized: Sizing, run: str) -> tuple[str, str]:
    blocks, safe = sized.state_blocks(), sized.state_blocks(-1)
    message = (
        f"The {run} leaves room for about {blocks:,} blocks of recurrent state, and vLLM needs one for each of "
        f"its {sized.settings.batch.sequences:,} sequences"
    )
    return message, f"Set max-num-seqs to {max(1, safe)} or less."


def doubts(sized: Sizing, run: str) -> Iterator[str]:
    """Why a run that is not refused may yet fail."""
    for number, stage in enumerate(sized.stages):
        if -stage.doubt <= stage.spare < stage.doubt:
            need = stage.budget - stage.spare
            yield (
                f"Stage {number} of the {run} may not fit: it needs {amount(need - stage.doubt)} to "
                f"{amount(need + stage.doubt)}, most likely {amount(need)}, of a GPU budget of {amount(stage.budget)}."
            )
        outside = min(gpu.memory for gpu in stage.gpus) - stage.budget
        graphs = working.graphs(sized.settings, stage.layers) * (not releases.budgets_graphs(sized.settings.release))
        if outside < graphs and not sized.settings.cache_bytes:
            yield (
                f"Stage {number} of the {run} may not fit: CUDA graphs take about {amount(graphs)} beside the budget, "
                f"where {amount(outside)} is left. Lower gpu-memory-utilization."
            )
    if sized.lacks_blocks(-1) and not sized.lacks_blocks(1) and all(stage.fits for stage in sized.stages):
        yield ". ".join(_few_blocks(sized, run))
    for node in sized.nodes:
        if node.fits and node.peak > node.limit:
            yield (
                f"The {run} may not fit the RAM of {node.machine.name}: with vLLM's processes it needs "
                f"{amount(node.needed)} to {amount(node.peak)} while it loads, and {amount(node.limit)} is safe."
            )


def _by_names(sized: Sizing) -> str:
    return f" by the names {', '.join(sized.settings.offload_names)}" * bool(sized.settings.offload_names)


def _ram_shortage(node: Ram, run: str) -> str:
    parts = {
        f"pinned for {amount(node.offloaded)} of offloaded weights": node.pinned,
        "for its unified GPU": node.gpu_budget,
        "of object store": node.object_store,
        "in other use": node.machine.ram_of_others,
    }
    listed = ", ".join(f"{amount(size)} {what}" for what, size in parts.items() if size)
    return (
        f"The {run} needs {amount(node.needed)} of host RAM ({listed}); the most that is safe is "
        f"{amount(node.limit)}, {node.machine.ram_share:.0%} of the node's {amount(node.machine.ram)}"
    )


def _ram_advice(node: Ram) -> str:
    if node.gpu_budget:
        return " In unified memory, a lower gpu-memory-utilization leaves more RAM."
    if node.needed - (node.pinned - node.offloaded) <= node.limit:
        return f" Without the rounding of pinned memory it would fit: try {running.UNROUNDED_PINNING}=1 in sublet_env."
    return ""


def foregone(sized: Sizing, trial: Trial) -> Iterator[Finding]:
    """What may well fit, and would fail once the weights had loaded."""
    settings, model = sized.settings, sized.model
    if settings.offload_names and _unmatched_names(sized) == list(settings.offload_names):
        message = f"No parameter is named {' or '.join(settings.offload_names)}, so vLLM would offload nothing"
        yield Finding("offload-missing", message, "Give a whole segment of a parameter's name, such as experts.")
    kinds = {cache.kind(model, index) for index in range(len(model.layers))} - {"none"}
    is_hybrid = len(kinds) > 1 and not trial.serve.get("disable-hybrid-kv-cache-manager")
    asserts = trial.runtime.release.startswith(("0.17.", "0.18.", "0.19.")) and "offload-hybrid-kv" not in trial.patches
    if settings.offload_gb and is_hybrid and asserts:
        message = f"vLLM {trial.runtime.release} refuses to offload a model with a hybrid KV cache"
        yield Finding("offload-assertion", message, "Add offload-hybrid-kv to the trial's patches.")


def _unmatched_names(sized: Sizing) -> list[str]:
    names = sized.settings.offload_names if sized.settings.offload_gb or sized.settings.prefetch else ()
    parameters = [parameter.name for layer in sized.model.layers for parameter in layer]
    return [name for name in names if not any(offload.matches(each, (name,)) for each in parameters)]


def warnings(sized: Sizing) -> Iterator[str]:
    settings = sized.settings
    if (unmatched := _unmatched_names(sized)) != list(settings.offload_names):
        for name in unmatched:
            yield f"No parameter is named {name}, so vLLM offloads nothing for that name, and does not say so."
    if (settings.offload_gb or settings.prefetch) and any(gpu.unified for stage in sized.stages for gpu in stage.gpus):
        yield "Offloading frees nothing in unified memory."
    for number, stage in enumerate(sized.stages):
        if stage.fits and (left := stage.headroom - stage.working) < stage.cache:
            yield f"Stage {number} has room for {amount(left)} of KV cache, so long requests will wait for each other."


def rough(sized: Sizing, trial: Trial, machines: Sequence[Machine]) -> Iterator[str]:
    settings, model, config = sized.settings, sized.model, sized.model.config
    used = [gpu for stage in sized.stages for gpu in stage.gpus]
    lent = [gpu for machine in machines for gpu in machine.gpus]
    kinds = {cache.kind(model, index) for index in range(len(model.layers))}
    if not all(stage.is_measured for stage in sized.stages):
        yield "Working memory, and so the least offload: vLLM measures it only as it starts."
    if not architectures.layout(config.model_type):
        yield (
            f"The architecture {config.model_type} is unknown. Layers' weights come from the headers; the KV cache, "
            "the pinned rounding and the allowed TP follow common rules; embeddings count on every stage."
        )
    elif trial.runtime.release != architectures.READ_FROM:
        actual = trial.runtime.release or "the image's"
        yield f"Weights outside the layers: placed as in vLLM {architectures.READ_FROM}, not {actual}."
    if "mamba" in kinds or ("linear" in kinds and not config.size("linear_num_value_heads")):
        yield "The KV cache: the state of these recurrent layers has not been compared with a real run."
    if method := doubt.repacking(model, settings):
        yield f"Weights: vLLM may repack or pad them for {method}."
    if model.towers:
        yield "The vision or audio encoder counts on every stage; see language-model-only."
    if settings.has_draft_model:
        yield "Speculative decoding: the draft model's weights and cache are left out."
    if settings.dp > 1:
        yield "Data parallelism: which GPUs each replica gets, and the traffic between replicas."
    if len(used) < len(lent) and len({gpu.memory for gpu in lent}) > 1:
        yield f"The GPUs differ, and Ray chooses which {len(used)} of the {len(lent)} are used. Lend only those."
    workers = [node.machine for node in sized.nodes if not node.machine.is_head]
    if len(workers) > 1 and not all(machine.address for machine in workers):
        yield "The order of the stages: vLLM sorts equal nodes by fabric address, which --probe finds."
    if any(stage.relief and not gpu.pcie for stage in sized.stages for gpu in stage.gpus):
        yield "The PCIe ceiling: a GPU's link is unknown, and counts as PCIe 4.0 x16."
