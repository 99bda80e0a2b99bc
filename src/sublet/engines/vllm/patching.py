"""The patches that sublet has for vLLM."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sublet_node import layout

RANKS = "ray-worker-ranks"
# A patch swaps one piece of one module's source. The same description drives the edit of the
# file and the import hook. `before` and `after` are one line each, so line numbers hold.
PATCHES: dict[str, dict[str, Any]] = {
    "offload-hybrid-kv": {
        "name": "offload-hybrid-kv",
        "module": "vllm.v1.worker.gpu_model_runner",
        "flag": "SUBLET_ALLOW_HYBRID_OFFLOAD",
        "before": "assert self.offload_config.uva.cpu_offload_gb == 0, (",
        "after": (
            'assert __import__("os").environ.get("SUBLET_ALLOW_HYBRID_OFFLOAD") == "1"'
            " or self.offload_config.uva.cpu_offload_gb == 0, ("
        ),
        # Upstream removed the assertion in 0.20 and kept its method; 0.34 removed the whole module.
        "obstacle": "Cannot re-initialize the input batch",
        "landmark": "def may_reinitialize_input_batch(",
        "successor": "vllm.v1.worker.gpu.model_runner",
    },
    RANKS: {
        "name": RANKS,
        "module": "vllm.v1.executor.ray_utils",
        "flag": "SUBLET_KEEP_RAY_RANKS",
        "before": "self.rpc_rank = rank_mapping[self.rpc_rank]",
        "after": (
            "self.rpc_rank = rank = rank_mapping[self.rpc_rank]; self.global_rank = rank"
            ' if __import__("os").environ.get("SUBLET_KEEP_RAY_RANKS") == "1" else self.global_rank'
        ),
        "obstacle": "def adjust_rank(",
        "landmark": "def initialize_ray_cluster(",
        "successor": "vllm.v1.executor.ray_executor_v2",
    },
}


def environment(patches: Sequence[str], others: Mapping[str, Any]) -> dict[str, str]:
    """What switches these patches on, in a process that has the `others` already. Any that is not ours is a diff."""
    ours = {PATCHES[name]["flag"]: "1" for name in patches if name in PATCHES}
    folders = [layout.PATCHED] * (len(ours) < len(patches)) + [layout.HOOK] * bool(ours)
    search = ":".join(filter(None, [*folders, str(others.get("PYTHONPATH", ""))]))
    return {**ours, "PYTHONPATH": search} if patches else {}


def driver_environment(patches: Sequence[str]) -> dict[str, str]:
    """`vllm serve` has no flag for a runtime environment, but ray.init reads one from this variable."""
    # Ray expands ${PYTHONPATH} on each node, so a node's own entries survive.
    variables = environment(patches, {"PYTHONPATH": "${PYTHONPATH}"})
    return {"RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps({"runtime_env": {"env_vars": variables}})} if patches else {}
