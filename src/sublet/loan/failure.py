"""Keeps in the run directory why a step failed, until a server has been started after all."""

import json
from collections.abc import Sequence
from contextlib import suppress

from sublet import paths
from sublet.loan.steps import PREPARE
from sublet.playing import results, runner

FILE = "failure.json"


def note(run: runner.Run, steps: Sequence[str], last: str) -> None:
    """`last` is the step that ended the run. A refusal before any node is lent is no run's."""
    trial = next(iter(results.trials(run).values()), {})
    if last in PREPARE or "loan" not in trial:
        return
    path = paths.runs() / trial["loan"]["id"] / FILE
    with suppress(OSError):  # The operator has been told already.
        if run.findings:
            said = {"format": 1, "trial": trial["name"], "settings": trial["settings"], "step": last}
            said["findings"] = [each.to_json() for each in run.findings]
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_text(json.dumps(said, indent=1), encoding="utf-8")
        elif "serve" in steps:
            path.unlink(missing_ok=True)
