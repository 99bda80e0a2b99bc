"""What a node is asked to do for the server's start before its residents stop."""

import json
from typing import TYPE_CHECKING

from sublet import engines
from sublet.engines import serve_flags
from sublet.launch import validation
from sublet.trial import Trial
from sublet_node.records import Host, Json

if TYPE_CHECKING:
    from sublet.launch.fleet import Fleet


def stages(trial: Trial, fleet: "Fleet", name: str) -> Json:
    """The stages of the pipeline that are on that node, as sublet_node.weights.stages takes them."""
    flags = trial.flags()
    count, width = (flags.get(f"{kind}-parallel-size", 1) for kind in ("pipeline", "tensor"))
    if count == 1:
        return {"own": [0], "count": 1, "split": None}
    used = fleet.with_head().gpus_by_rank(serve_flags.gpus_needed(flags))
    ranks = [node for node, gpus in used.items() for _ in gpus]
    own = {rank // width % count for rank, node in enumerate(ranks) if node == name}
    return {"own": sorted(own), "count": count, "split": trial.split()}


def arguments(host: Host, facts: Json, trial: Json) -> Json | None:
    """For the sublet_warm_up module, from a node's variables. None unless it has the runtime and the weights."""
    engine, runtime = engines.known()[trial["settings"]["engine"]], trial["runtime"]
    # A container would not see the cache, and its files have other paths.
    wanted = validation.request(trial, engine.warm_up if runtime and not runtime.get("image") else "")
    records = {path: facts["checkpoints"].get(key) for path, key in wanted["links"].items()}
    if not (runtime and all(records.values())):
        return None
    weights = {path: {"path": e["path"], "names": [file["name"] for file in e["files"]]} for path, e in records.items()}
    caches = {name: value for name, value in trial["environment"].items() if value.startswith(trial["cache"])}
    return {
        "packed": json.dumps({**wanted, "weights": weights, "stages": trial["stages"], "cache": trial["cache"]}),
        "prefix": runtime["path"],
        "env": {**caches, **validation.variables(trial)},
        **{key: host.get(key) for key in ("store", "user", "rate_limit")},
    }
