"""From the results of the sublet role's measure.yml to a planner."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sublet import trial as trials
from sublet.checkpoint import contents
from sublet.launch.fleet import Fleet
from sublet.plan import machines, past
from sublet.plan.headers import read as read_headers
from sublet.plan.planner import Planner
from sublet.playing import results
from sublet.playing.session import Session, fleet_of
from sublet_node.findings import Refusal

ByNode = Mapping[str, Mapping[str, Any]]


def from_results(fleet: Fleet, measured: ByNode, read: ByNode) -> Planner:
    """Those of sublet_hardware and sublet_headers."""
    headers = next(each for each in read.values() if "summary" in each)
    trial = trials.load(Path(headers["trial_file"]))
    # Too few GPUs is the plan's own to explain.
    if wrong := [finding for finding in fleet.shape_findings(trial) if finding.id == "bad-inventory"]:
        raise Refusal(*wrong)
    hardware = {node: each["hardware"] for node, each in measured.items() if each.get("hardware")}
    lent = machines.of_fleet(fleet.for_trial(trial), hardware)
    return Planner(trial, headers["summary"], lent, past.starts(trial, lent))


def from_nodes(session: Session, trial: str, probe: bool = False) -> Planner:
    """Contacts the GPU nodes whose hardware is not declared; with `probe`, all of them."""
    return with_fleet(session, trial, probe)[0]


def with_fleet(session: Session, trial: str, probe: bool) -> tuple[Planner, Fleet]:
    model = trials.load(Path(trial)).model if trial else None
    with ThreadPoolExecutor(1) as pool:
        # A folder of our own is read while Ansible starts.
        here = pool.submit(read_headers, model) if model and model.is_folder and contents.is_in_reach(model) else None
        run = session.play("plan", trial=trial, probe=probe, has_headers=bool(here)).checked()
    read = {"": {"trial_file": trial, "summary": here.result()}} if here else results.headers(run)
    fleet = fleet_of(run)
    return from_results(fleet, results.hardware(run), read), fleet
