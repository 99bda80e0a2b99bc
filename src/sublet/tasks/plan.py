"""Sizing a trial before anything is borrowed."""

import sys
from pathlib import Path

from invoke import Context

from sublet.tasks.base import Text, command
from sublet_node.findings import Finding, refusal


@command(
    link="A link speed to compare with the fabric's, such as 25Gbit.",
    probe="Measure the nodes even where the inventory declares their hardware.",
)
def plan(
    _: Context, inventory: Text = None, trial: Text = None, link: Text = None, probe: bool = False, json: bool = False
) -> None:
    """Say whether the trial fits, and how to cut and offload it. Downloads no weights. Exits 1 if it cannot fit."""
    from sublet import console
    from sublet import trial as trials
    from sublet.plan import declared, gather, planner, report, text
    from sublet.plan.gguf import text as gguf_text
    from sublet.playing.session import Session, checked_trial

    try:
        compared = None if link is None else declared.megabits(link)
    except ValueError as error:
        raise refusal("bad-argument", str(error), "Correct --link.") from error
    path, session = checked_trial(trial), Session(inventory)
    if path:
        planner.require_planned(trials.load(Path(path)))
    session.start_lab()
    shown = report.of(gather.from_nodes(session, path, probe), compared)
    console.show(shown, (gguf_text if "engine" in shown else text).lines(shown), json)
    console.report([Finding.from_json(each) for each in shown["findings"]])
    sys.exit(1 if shown["findings"] else 0)
