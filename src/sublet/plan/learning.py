"""Sets an earlier start's logged memory against the plan for that same start. The difference corrects the next plan."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import mean
from typing import Any

from sublet.plan import model as models
from sublet.plan import past, shapes, sizing
from sublet.plan.machines import Machine
from sublet.plan.settings import GIB, Lesson, Settings
from sublet_node.findings import Refusal

# Nothing that vLLM measures depends on these.
_IMMATERIAL = {"gpu_share": 0, "offload_gb": 0, "offload_names": (), "lesson": None}


def lesson(
    starts: Sequence[past.Start], wanted: Settings, summary: Mapping[str, Any], machines: Sequence[Machine]
) -> Lesson | None:
    """From the latest start whose weights were loaded alike. One with the very same settings comes first."""
    found = []
    for start in starts:
        with suppress(Refusal):
            then = Settings.of(start.trial.flags(), start.trial.split(), start.trial.runtime.release)
            if _loading(then) == _loading(wanted) and (learned := _of(start, then, wanted, summary, machines)):
                found.append(learned)
    return max(found, key=lambda each: (each.is_exact, bool(each.measured)), default=None)


def _loading(settings: Settings) -> tuple[object, ...]:
    own = ("tp", "dp", "dtype", "quantization", "text_only", "expert_parallel", "overrides", "speculative", "prefetch")
    return tuple(getattr(settings, name) for name in own)


def _of(
    start: past.Start, then: Settings, wanted: Settings, summary: Mapping[str, Any], machines: Sequence[Machine]
) -> Lesson | None:
    model = models.load(summary, then)
    if then.offload_gb is None or any(shapes.obstacles(model.config, then, sum(len(m.gpus) for m in machines))):
        return None
    stages = sizing.size(model, then, machines, 0).stages
    logged = past.figures(start.lines, _stages_at(stages, machines))
    loaded, left = ({n: gib * GIB for n, gib in logged[key].items() if n < len(stages)} for key in ("weights", "left"))
    if not loaded:
        return None
    more_weights = {n: size - (stages[n].weights - stages[n].relief) for n, size in loaded.items()}
    more_working = {
        n: stages[n].headroom - more_weights[n] - size - stages[n].working for n, size in left.items() if n in loaded
    }
    # Only a lone stage's cache can be told from what the whole server says.
    request = logged["request"].get(0, 0) * GIB or left.get(0, 0) / (logged["requests"].get(0) or float("inf"))
    is_same_cache = (then.context, then.cache_dtype, then.context_ways) == (
        wanted.context, wanted.cache_dtype, wanted.context_ways,
    )  # fmt: skip
    knows_cache = len(stages) == 1 and request > 0 and is_same_cache and stages[0].least_cache and not then.cache_bytes
    is_exact = replace(then, **_IMMATERIAL, layer_split=None) == replace(wanted, **_IMMATERIAL, layer_split=None)  # type: ignore[arg-type]
    return Lesson(
        run=start.run,
        tp=then.tp,
        weights={stages[n].layers: int(size) for n, size in more_weights.items()},
        weights_share=sum(more_weights.values()) / sum(stages[n].weights for n in loaded),
        measured={stages[n].layers: int(size) for n, size in more_working.items()},
        working=int(mean(more_working.values())) if more_working else 0,
        cache_scale=request / stages[0].least_cache if knows_cache else None,
        is_exact=is_exact,
    )


def _stages_at(stages: Sequence[sizing.Stage], machines: Sequence[Machine]) -> dict[str, list[int]]:
    """A declared node has no address, but if it is the only other one, any address is its."""
    own = {m: [n for n, stage in enumerate(stages) if any(gpu.node == m.name for gpu in stage.gpus)] for m in machines}
    others = [numbers for machine, numbers in own.items() if numbers and not machine.is_head]
    at = {
        "" if each.is_head else each.address: numbers for each, numbers in own.items() if each.is_head or each.address
    }
    return at | ({"other": others[0]} if len(others) == 1 else {})
