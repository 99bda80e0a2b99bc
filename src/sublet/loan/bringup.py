"""Bringup: every step, under one hold on the nodes."""

from dataclasses import dataclass
from typing import Any

from sublet import console, paths
from sublet.launch import context
from sublet.loan import failure, settled, status
from sublet.loan.hold import KEEPS_ITS_LEASE, hold
from sublet.playing import results, runner
from sublet.playing.session import Session, fleet_of


@dataclass(frozen=True)
class Bringup:
    trial: str
    lease: str
    keep: bool
    yes: bool
    check: bool
    json: bool
    deep: bool = False


def bring_up(session: Session, wanted: Bringup) -> dict[str, Any]:
    inspected = session.play("inspect", settled=not (wanted.check or wanted.deep)).checked()
    fleet = fleet_of(inspected)
    path = context.choose_trial(wanted.trial, fleet)
    inputs, restaged = settled.inputs(session.inventory, fleet, path), False
    if settled.seems_so(inspected, fleet, path, inputs):
        if settled.is_serving(run := session.play("settled", trial=str(path))):
            failure.note(run, ["serve"], "serve")
            console.say("There is nothing to do: the server answers, and nothing has changed since the last bringup.")
            if wanted.lease:
                console.advise(KEEPS_ITS_LEASE)
            return {**served(run), **run.outcome()}
        restaged = run.changed
    options: dict[str, Any] = {flag: getattr(wanted, flag) for flag in ("yes", "check", "keep", "json")}
    with hold(session, wanted.trial, wanted.lease, fleet=fleet, **options) as held:
        run = held.run(deep=wanted.deep, bringup_inputs=inputs)
    run.changed |= restaged
    return {**served(run), **run.outcome()}


def served(run: runner.Run) -> dict[str, Any]:
    """What the serve step found; empty if it only said what it would do."""
    for node, asked in results.server(run).items():
        if not asked.get("answer"):
            continue
        endpoint = results.trials(run)[node]["serve"]["endpoint"]
        loan = results.loans(run)[node]
        ends = results.ends(run) or {name: each.get("ends") for name, each in results.loans(run).items()}
        return {
            "state": "serving",
            "loan": loan["id"],
            "deadline": min(filter(None, ends.values()), default=None),
            "head": node,
            "endpoint": status.shown_endpoint(endpoint),
            "prompt": endpoint["known_answer"]["prompt"],
            "answer": asked["answer"],
            "run_directory": str(paths.runs() / loan["id"]),
        }
    return {}
