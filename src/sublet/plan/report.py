"""A plan as JSON. Sizes are bytes, except where a key ends in _gb: those are vLLM's flag, in GiB."""

from typing import Any

from sublet.plan import alternatives, cache, offload, traffic, verdict
from sublet.plan.planner import Planner, Run, flags_of
from sublet.plan.sizing import Ram, Sizing, Stage

_STAGE_SIZES = (
    "experts other weights budget working cache_per_token least_cache cache "
    "offloadable least_offload recommended_offload offloaded headroom doubt fits is_measured"
)


def of(planner: Planner, link_mbit: float | None = None) -> dict[str, Any]:
    if planner.trial.runtime.engine.reads_gguf:
        return planner.of_gguf
    runs = planner.runs()
    findings = [finding.to_json() for run in runs for finding in run.findings]
    on_several = planner.recommended and len(planner.recommended.nodes) > 1
    return {
        "model": {
            "source": planner.trial.model.source,
            "size": sum(tensor["bytes"] for tensor in planner.summary["tensors"].values()),
        },
        "verdict": max((run.verdict for run in runs), key=verdict.VERDICTS.index),
        "fits": all(run.fits for run in runs),
        "serve": _run(runs[0], link_mbit),
        "smoke": _run(runs[1], link_mbit) if runs[1:] else None,
        "alternatives": runs[0].sized and alternatives.of(runs[0].sized, planner.summary),
        "recommended": _recommended(planner.recommended),
        "recommended_smoke": _recommended(planner.recommended_smoke) if on_several else None,
        "shapes": [_shape(tp, pp, outcome) for (tp, pp), outcome in planner.shapes.items()],
        "findings": findings,
    }


def _run(run: Run, link_mbit: float | None) -> dict[str, Any]:
    described = {"tp": run.settings.tp, "pp": run.settings.pp, "verdict": run.verdict, "fits": run.fits}
    described |= {"stages": [], "nodes": {}}
    if not (sized := run.sized):
        return described
    return {
        **described,
        "auto": run.settings.offload_gb is None,
        "offload_gb": sized.settings.offload_gb,
        "least_offload_gb": sized.least_gb,
        "recommended_offload_gb": None if sized.least_gb is None else sized.recommended_gb,
        "layer_split": [len(stage.layers) for stage in sized.stages],
        "context": cache.context(sized.model, sized.settings),
        "batched_tokens": sized.settings.batch.tokens,
        "sequences": sized.settings.batch.sequences,
        "learned_from": sized.settings.lesson and sized.settings.lesson.run,
        "tables": sized.model.tables,
        "stages": list(map(_stage, sized.stages)),
        "nodes": {node.machine.name: _node(node) for node in sized.nodes},
        "estimates": _estimates(traffic.of(sized), link_mbit),
        "warnings": [*(f"{each.message}. {each.fix}" for each in run.foregone), *run.warnings],
        "rough": run.rough,
    }


def _stage(stage: Stage) -> dict[str, Any]:
    return {
        "gpus": [{"node": gpu.node, "index": gpu.index, "memory": gpu.memory} for gpu in stage.gpus],
        "first_layer": stage.layers.start,
        "layers": len(stage.layers),
        **{name: getattr(stage, name) for name in _STAGE_SIZES.split()},
        "pinned": offload.pinned(stage.moved),
    }


def _node(node: Ram) -> dict[str, Any]:
    own = ("offloaded", "pinned", "gpu_budget", "object_store", "needed", "peak", "limit", "fits")
    machines = ("measured", "ram", "ram_of_others", "ram_of_residents", "link_mbit")
    return {name: getattr(node.machine, name) for name in machines} | {name: getattr(node, name) for name in own}


def _ceiling(seconds: float) -> float | None:
    return 1 / seconds if seconds else None


def _estimates(flow: traffic.Traffic, asked: float | None) -> dict[str, Any]:
    speeds = sorted({*([asked] if asked else traffic.COMPARED_MBIT), *filter(None, [flow.link_mbit])})
    return {
        "pcie_bytes_per_token": flow.pcie_bytes,
        "pcie_ceiling": _ceiling(flow.pcie_seconds),
        "fabric_bytes_per_token": flow.fabric_bytes,
        "link_mbit": flow.link_mbit,
        "links": [
            {
                "mbit": mbit,
                "fabric_ceiling": _ceiling(flow.fabric_seconds(mbit)),
                "ceiling": _ceiling(flow.fabric_seconds(mbit) + flow.pcie_seconds),
                "prompt_seconds": flow.prompt_seconds(mbit),
            }
            for mbit in speeds
            if flow.fabric_bytes
        ],
    }


def _recommended(sized: Sizing | None) -> dict[str, Any] | None:
    """Keyed as in a trial file."""
    if not sized:
        return None
    split = sized.settings.layer_split
    return {"serve": flags_of(sized), **({"layer_split": list(split)} if split else {})}


def _shape(tp: int, pp: int, outcome: Sizing | str) -> dict[str, Any]:
    if isinstance(outcome, str):
        return {"tp": tp, "pp": pp, "fits": False, "offload_gb": None, "obstacle": outcome}
    short = [node.machine.name for node in outcome.nodes if not node.fits]
    obstacle = f"too little RAM on {', '.join(short)}" if short else None
    if outcome.least_gb is None:
        return _shape(tp, pp, "too little GPU memory, whatever is offloaded")
    return {"tp": tp, "pp": pp, "fits": outcome.fits, "offload_gb": outcome.settings.offload_gb, "obstacle": obstacle}
