"""What a trial's engine is asked before anything stops, and what its answers mean."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path

from sublet import engines
from sublet_node import layout
from sublet_node.findings import Finding
from sublet_node.records import Host, Json
from sublet_node.serving.validation import ID

LONGEST = 900


def arguments(host: Host, trial: Json) -> Json | None:
    """For the sublet_validate module, from a node's `sublet_trial`. None if that node has nothing to look at."""
    script = engines.known()[trial["settings"]["engine"]].validator * host["is_head"]
    wanted = request(trial, script)
    if ID in trial["waive"] or not (script or wanted["paths"]):
        return None
    return {
        "packed": json.dumps(wanted),
        "runtime": trial["runtime"] if script else None,
        "env": variables(trial),
        **{key: host.get(key) for key in ("store", "user", "gpus")},
    }


def request(trial: Json, script: str) -> Json:
    """That script, with the trial's commands and all that they name."""
    runs = [each for each in (trial["serve"], trial["smoke"]) if each]
    sources = {path: Path(source) for run in runs for path, source in run["files"].items() if script}
    return {
        "script": script,
        "commands": [run["command"] for run in runs],
        "diffs": trial["diffs"],
        "versions": (trial["runtime"] or {}).get("versions"),  # An adopted environment may be upgraded.
        "paths": {path: flag for run in runs for path, flag in run["unstaged"].items() if trial["gpus"]},
        "links": {layout.MODEL: trial["checkpoint_key"], **{k: v for run in runs for k, v in run["links"].items()}},
        "files": {path: base64.b64encode(source.read_bytes()).decode() for path, source in sources.items()},
    }


def variables(trial: Json) -> Json:
    seen = {name: trial["environment"][name] for name in ("CUDA_DEVICE_ORDER", "CUDA_VISIBLE_DEVICES")}
    return {**seen, **trial["variables"]}


def findings(report: Json, trial: Json) -> Iterator[Finding]:
    engine = engines.known()[trial["settings"]["engine"]]
    for said in dict.fromkeys(report.get("errors", [])):
        fix = next((each["fix"] for each in engine.known_causes if each["line"] in said), "Correct serve in the trial.")
        yield Finding(ID, f"{engine.title} refuses {said[:LONGEST]}", fix)
    for said in dict.fromkeys(report.get("unasked", [])):
        fix = "Nothing. A mistake there will show only when the server starts."
        yield Finding(ID, f"{engine.title} could not be asked about {said[:LONGEST]}", fix, stops=False)
