"""What else would work for a model that must be offloaded: smaller weights, or experts on the CPU. All estimates."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from sublet.plan.sizing import MARGIN, Sizing
from sublet_node.records import Json

# Bytes a second at DDR5's nominal speed. No node says its own to an ordinary user's tools.
BANDWIDTHS = {"2 channels": 90e9, "8 channels": 307e9, "12 channels": 461e9}
# With their scales, as in NVFP4 and Q4_K.
FOUR_BITS = 4.5
_BITS = {"F32": 32, "F16": 16, "BF16": 16, "F8_E4M3": 8, "F8_E5M2": 8}


def from_ram(bytes_per_token: int) -> Json:
    """The most tokens a second for one stream, if each must read that much from RAM."""
    ceilings = {name: speed / bytes_per_token for name, speed in BANDWIDTHS.items() if bytes_per_token}
    return {"bytes_per_token": bytes_per_token, "ceilings": ceilings}


def of(sized: Sizing, summary: Mapping[str, Any]) -> Json | None:
    """None for a run that needs no offload. Other types than these are packed, and are taken to have 4 bits."""
    if not any(stage.least_offload for stage in sized.stages):
        return None
    by_type = Counter[str]()
    for tensor in summary["tensors"].values():
        by_type[tensor["dtype"]] += tensor["bytes"]
    bits, size = _BITS.get(by_type.most_common(1)[0][0], FOUR_BITS), by_type.total()
    rooms = [int(each.budget * (1 - MARGIN)) - each.working - each.least_cache for each in sized.stages]
    share = max(0, sum(rooms)) / sum(stage.weights for stage in sized.stages)
    found: Json = {"weights_that_fit": int(size * share), "bits_that_fit": round(bits * share, 1), "cpu_experts": None}
    experts, active = (sized.model.config.size(name) for name in ("experts", "active_experts"))
    if experts and active:
        scale, first = min(1, FOUR_BITS / bits), sized.stages[0]
        whole = sum(stage.experts for stage in sized.stages) * sized.settings.tp * scale
        dense = sum(stage.other + stage.least_cache for stage in sized.stages) * sized.settings.tp
        in_ram = int(whole - min(whole, max(0, first.budget - first.working - dense)))
        found["cpu_experts"] = {"ram": in_ram, **from_ram(in_ram * active // experts)}
    return found
