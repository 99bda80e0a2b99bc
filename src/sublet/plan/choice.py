"""Picking the parallel sizes, the split and the offload."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sublet.plan import model as models
from sublet.plan import shapes, sizing, traffic
from sublet.plan.machines import Machine
from sublet.plan.settings import Settings
from sublet.plan.sizing import Sizing


def every_shape(
    summary: Mapping[str, Any], settings: Settings, machines: Sequence[Machine], object_store: int
) -> dict[tuple[int, int], Sizing | str]:
    """By TP and PP: the shape with auto offload, or why vLLM would refuse it."""
    gpus = sum(len(machine.gpus) for machine in machines)
    found: dict[tuple[int, int], Sizing | str] = {}
    for tp in range(1, gpus + 1):
        open_ended = replace(settings, tp=tp, dp=1, layer_split=None, offload_gb=None, prefetch=None)
        model = models.load(summary, open_ended)
        # Experts cost the least to offload, since a token reads few of them.
        names = dict.fromkeys([settings.offload_names or ("experts",), ("experts",), ()])
        for pp in range(1, gpus // tp + 1):
            shape = replace(open_ended, pp=pp)
            if obstacle := next(shapes.obstacles(model.config, shape, gpus), None):
                found[tp, pp] = obstacle
                continue
            for each in names:
                found[tp, pp] = sized = sizing.size(model, replace(shape, offload_names=each), machines, object_store)
                if sized.least_gb is not None:
                    break
    return found


def best(candidates: Mapping[tuple[int, int], Sizing | str]) -> Sizing | None:
    """Tensor parallelism stays within a node if it can. Then: a safe fit, the least offload, the fewest GPUs."""

    def cost(each: Sizing) -> tuple[bool, bool, float, int, int]:
        gpus = each.settings.tp * each.settings.pp
        across = any(traffic.spans_nodes(stage, each.settings.tp) for stage in each.stages)
        return across, not each.is_safe, (each.settings.offload_gb or 0) * gpus, gpus, each.settings.pp

    return min((each for each in candidates.values() if isinstance(each, Sizing) and each.fits), key=cost, default=None)
