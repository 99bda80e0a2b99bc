"""Where llama.cpp puts a GGUF's layers on the head, and how many layers' experts must stay in RAM."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sublet.engines.serve_flags import CPU_EXPERTS_FLAG, Flags, wants_auto_offload
from sublet.plan import alternatives, verdict
from sublet.plan.gguf import model as models
from sublet.plan.machines import Gpu, Machine
from sublet.plan.settings import GIB
from sublet.trial import Trial
from sublet_node.findings import Finding, refusal
from sublet_node.records import Json
from sublet_node.system import amount

# llama.cpp itself leaves this much of a GPU free when it chooses.
DOUBT = GIB
_CUDA_CONTEXT = GIB // 2


@dataclass(frozen=True)
class Stage:
    """Bytes, for one GPU."""

    first_layer: int
    layers: int
    experts: int
    other: int
    offloaded: int
    cache: int
    working: int
    budget: int

    @property
    def spare(self) -> int:
        return self.budget - (self.experts + self.other - self.offloaded + self.cache + self.working)


def plan(trial: Trial, summary: Mapping[str, Any], machines: Sequence[Machine]) -> Json:
    """As JSON, with the keys of vLLM's plan wherever they mean the same."""
    require_gguf(trial, summary)
    head = next(each for each in machines if each.is_head)
    findings: list[Finding] = []
    runs = [_run(name, trial.flags(smoke), summary, head, findings) for name, smoke in _runs(trial)]
    return {
        "engine": trial.engine,
        "model": {"source": trial.model.source, "size": sum(each["bytes"] for each in summary["tensors"].values())},
        "verdict": max((run["verdict"] for run in runs), key=verdict.VERDICTS.index),
        "fits": all(run["fits"] for run in runs),
        "serve": runs[0],
        "smoke": runs[1] if runs[1:] else None,
        "recommended": None
        if (best := runs[0]["recommended_n_cpu_moe"]) is None
        else {"serve": {CPU_EXPERTS_FLAG: best}},
        "findings": [each.to_json() for each in findings],
    }


def require_gguf(trial: Trial, summary: Mapping[str, Any]) -> None:
    if "gguf" not in summary:
        fix = "Give a .gguf file as model.source, or a quantization on the hub, as in org/repo:Q4_K_M."
        raise refusal("bad-trial", f"{trial.runtime.engine.title} serves GGUF, and {trial.model.source} is not", fix)


def _runs(trial: Trial) -> list[tuple[str, bool]]:
    return [("trial", False), ("smoke run", True)][: 1 + bool(trial.smoke)]


def _run(name: str, flags: Flags, summary: Mapping[str, Any], head: Machine, findings: list[Finding]) -> Json:
    model = models.load(summary, flags)
    everything, places = len(model.layers), _places(len(model.layers), flags, head.gpus)
    by_count = [_stages(model, places, count) for count in range(everything + 1)]
    least, advised = (
        next((n for n, stages in enumerate(by_count) if all(each.spare >= room for each in stages)), None)
        for room in (0, DOUBT)
    )
    advised = everything if advised is None and least is not None else advised
    asked = everything if flags.get("cpu-moe") else min(everything, models.count(flags, CPU_EXPERTS_FLAG, 0))
    chosen = (everything if advised is None else advised) if wants_auto_offload(flags) else asked
    stages = by_count[chosen]
    on_cpu = model.layers[: min((own.start for own in places.values()), default=everything)]
    experts = sum(each.experts for each in on_cpu) + sum(each.offloaded for each in stages)
    dense = sum(each.other + each.cache for each in on_cpu)
    shared = sum(stage.budget - stage.spare for gpu, stage in zip(places, stages, strict=True) if gpu.unified)
    needed, limit = experts + dense + model.embeddings + shared + head.ram_of_others, int(head.ram * head.ram_share)
    found, doubts = [], list(_doubts(name, places, stages))
    if short := next(((gpu, s) for gpu, s in zip(places, stages, strict=True) if s.spare < -DOUBT), None):
        fix = (
            f"Set {CPU_EXPERTS_FLAG} to auto."
            if least is not None
            else "Lower ctx-size, or use a smaller quantization."
        )
        gpu, stage = short
        message = f"The {name} needs {amount(-stage.spare)} more than the {amount(stage.budget)} of GPU {gpu.index}"
        found.append(Finding("gpu-short", f"{message}, with the experts of {chosen} layers in RAM", fix, head.name))
    if needed > limit:
        message = (
            f"The {name} needs {amount(needed)} of RAM, with {amount(experts)} of experts; {amount(limit)} is safe"
        )
        found.append(Finding("ram-short", message, "Use a smaller quantization, or lend more GPUs.", head.name))
    findings += found
    return {
        "verdict": verdict.DOES_NOT_FIT if found else verdict.MAY_NOT_FIT if doubts else verdict.FITS,
        "fits": not found and all(each.spare >= 0 for each in stages),
        "auto": wants_auto_offload(flags),
        "layers": everything,
        "n_cpu_moe": chosen,
        "least_n_cpu_moe": least,
        "recommended_n_cpu_moe": advised,
        "context": model.context,
        "stages": [
            {"gpus": [{"node": gpu.node, "index": gpu.index, "memory": gpu.memory}], **asdict(stage)}
            | {"weights": stage.experts + stage.other, "doubt": DOUBT, "fits": stage.spare >= 0}
            for gpu, stage in zip(places, stages, strict=True)
        ],
        "nodes": {head.name: {"offloaded": experts + dense, "needed": needed, "limit": limit, "ram": head.ram}},
        "from_ram": alternatives.from_ram(int(experts * model.active_share) + sum(each.other for each in on_cpu)),
        "warnings": doubts,
        "rough": list(_rough(model, flags, len(places))),
    }


def _places(layers: int, flags: Flags, gpus: Sequence[Gpu]) -> dict[Gpu, range]:
    """The last n-gpu-layers go to the GPUs, in proportion to their memory. The output counts as one more layer."""
    if flags.get("split-mode") == "none":
        gpus = [gpus[min(len(gpus) - 1, models.count(flags, "main-gpu", 0))]]
    given = [float(each) for each in re.findall(r"\d+\.?\d*", str(flags.get("tensor-split") or ""))][: len(gpus)]
    shares = given + [0] * (len(gpus) - len(given)) if sum(given) else [gpu.memory for gpu in gpus]
    count = 0 if str(flags.get("n-gpu-layers")) == "0" else min(layers + 1, models.count(flags, "n-gpu-layers", 999))
    first = layers + 1 - count
    ends = [first - int(-count * upto // sum(shares)) for upto in itertools.accumulate(shares)]
    return {gpu: range(start, end) for gpu, start, end in zip(gpus, [first, *ends], ends, strict=False) if end > start}


def _stages(model: models.Model, places: dict[Gpu, range], in_ram: int) -> list[Stage]:
    # For a prompt, the first GPU is sent the experts that are in RAM, a matrix at a time.
    visiting = max((each.experts // 2 for each in model.layers[:in_ram]), default=0)
    stages = []
    for number, (gpu, own) in enumerate(places.items()):
        layers = model.layers[own.start : own.stop]
        stages.append(
            Stage(
                first_layer=own.start,
                layers=len(layers),
                experts=sum(each.experts for each in layers),
                other=sum(each.other for each in layers) + model.output * (own.stop > len(model.layers)),
                offloaded=sum(each.experts for each in layers[: max(0, in_ram - own.start)]),
                cache=sum(each.cache for each in layers),
                working=_CUDA_CONTEXT + model.working + visiting * (number == 0),
                budget=gpu.memory,
            )
        )
    return stages


def _doubts(name: str, places: dict[Gpu, range], stages: Sequence[Stage]) -> Iterator[str]:
    for gpu, stage in zip(places, stages, strict=True):
        if -DOUBT <= stage.spare < DOUBT:
            need = stage.budget - stage.spare
            yield f"The {name} may not fit GPU {gpu.index}: it needs {amount(need - DOUBT)} to {amount(need + DOUBT)}."


def _rough(model: models.Model, flags: Flags, gpus: int) -> Iterator[str]:
    yield "Working memory: llama.cpp sizes its buffers only as it starts."
    if model.has_windows:
        yield "The KV cache: layers with a sliding window are counted as if they held the whole context."
    if not models.count(flags, "ctx-size", 0):
        yield f"The KV cache is for the model's whole context, {model.context:,} tokens. Set ctx-size."
    if flags.get("override-tensor"):
        yield "override-tensor is not followed, so what it moves still counts on the GPUs."
    if gpus > 1 and not flags.get("tensor-split"):
        yield "The first GPU gets the layers whose experts are in RAM, and so may be half empty. See tensor-split."
