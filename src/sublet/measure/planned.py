"""The plan for a server that is running, from what was recorded as it started: its trial file may have changed."""

import re

from pydantic import ValidationError

from sublet.engines import serve_flags
from sublet.engines.vllm import running
from sublet.launch.fleet import Fleet
from sublet.plan import machines, report
from sublet.plan.planner import Planner
from sublet.trial import Trial
from sublet_node.findings import Refusal
from sublet_node.records import Json


def as_launched(launch: Json) -> Json:
    """The trial's settings, with what `auto` came to."""
    trial = launch["trial"]
    if offload := re.search(rf"--{serve_flags.OFFLOAD_FLAG} ([\d.]+)", launch["script"]):
        decided = float(offload[1]) if "." in offload[1] else int(offload[1])
        trial = {**trial, "serve": {**trial["serve"], serve_flags.OFFLOAD_FLAG: decided}}
    if split := re.search(rf"{running.LAYER_SPLIT_VARIABLE}=([\d,]+)", launch["script"]):
        trial = {**trial, "layer_split": list(map(int, split[1].split(",")))}
    return dict(trial)


def of(launch: Json | None, headers: Json, fleet: Fleet, hardware: dict[str, Json]) -> Json:
    """A benchmark goes on without a plan, and says why it has none."""
    if not launch or "summary" not in headers:
        return {"plan": None, "unplanned": headers.get("msg") or "the server's start was not recorded"}
    try:
        trial = Trial.model_validate({**as_launched(launch), "smoke": None})
        planner = Planner(trial, headers["summary"], machines.of_fleet(fleet.for_trial(trial), hardware))
        return {"plan": report.of(planner)["serve"]}
    except (Refusal, ValidationError) as error:
        return {"plan": None, "unplanned": str(error).splitlines()[0]}
