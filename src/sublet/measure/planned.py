"""The plan for a server that is running, from what was recorded as it started: its trial file may have changed."""

from pydantic import ValidationError

from sublet import wording
from sublet.launch.fleet import Fleet
from sublet.measure.runs import as_launched
from sublet.plan import machines, report
from sublet.plan.planner import Planner
from sublet.trial import Trial
from sublet_node.findings import Refusal
from sublet_node.records import Json


def of(launch: Json | None, headers: Json, fleet: Fleet, hardware: dict[str, Json]) -> Json:
    """A benchmark goes on without a plan, and says why it has none."""
    if not launch or "summary" not in headers:
        return {"plan": None, "unplanned": headers.get("msg") or "the server's start was not recorded"}
    try:
        trial = Trial.model_validate({**as_launched(launch), "smoke": None})
        planner = Planner(trial, headers["summary"], machines.of_fleet(fleet.for_trial(trial), hardware))
        return {"plan": report.of(planner)["serve"]}
    except ValidationError as error:
        return {"plan": None, "unplanned": wording.problem(error.errors()[0])}
    except Refusal as error:
        return {"plan": None, "unplanned": str(error).splitlines()[0]}
