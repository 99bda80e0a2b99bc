"""Bringup: every step, under one hold on the nodes."""

from dataclasses import dataclass
from typing import Any

from sublet import paths
from sublet.loan import status
from sublet.loan.hold import hold
from sublet.playing import results, runner
from sublet.playing.session import Session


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
    options: dict[str, Any] = {flag: getattr(wanted, flag) for flag in ("yes", "check", "keep", "json")}
    with hold(session, wanted.trial, wanted.lease, **options) as held:
        run = held.run(deep=wanted.deep)
    return {**served(run), **run.outcome()}


def served(run: runner.Run) -> dict[str, Any]:
    """What the serve step found; empty if it only said what it would do."""
    for node, asked in results.server(run).items():
        if not asked.get("answer"):
            continue
        endpoint = results.trials(run)[node]["serve"]["endpoint"]
        loan = results.loans(run)[node]
        return {
            "state": "serving",
            "loan": loan["id"],
            "deadline": min(filter(None, results.ends(run).values()), default=None),
            "head": node,
            "endpoint": status.shown_endpoint(endpoint),
            "prompt": endpoint["known_answer"]["prompt"],
            "answer": asked["answer"],
            "run_directory": str(paths.runs() / loan["id"]),
        }
    return {}
