"""Bringup, with its rollback."""

import signal
from dataclasses import dataclass
from typing import Any

from sublet import console, paths
from sublet import trial as trials
from sublet.launch import context
from sublet.loan import lease, renewal, teardown
from sublet.loan.steps import PREPARE, STEPS
from sublet.playing import results, runner
from sublet.playing.session import Session
from sublet_node.findings import Finding, Refusal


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
    fleet = session.inspect()
    path = context.choose_trial(wanted.trial, fleet)
    # The id is chosen here, so that a rollback can end this loan and no other.
    own_loan = None if fleet.loan else context.new_loan_id(path.stem)
    loan = own_loan or (fleet.loan or {})["id"]
    if wanted.lease and not own_loan:
        console.advise("The loan that is open keeps its lease; invoke trial.extend changes it.")
    trial = trials.load(path)
    term = lease.pinned(wanted.lease or trial.lease)
    variables = {"trial": str(path), "loan": loan, "lease": term, "deep": wanted.deep}
    if wanted.check:
        run = session.run_steps(list(STEPS), True, **variables)
        return {**served(run), **run.outcome()}

    pause = renewal.pause_between(fleet, fleet.loan.get("lease") if fleet.loan else lease.seconds_left(term))
    session.ask_consent(fleet, trial, list(STEPS), wanted.yes)
    bringup = renewal.claim(fleet, path.stem, fuse=not wanted.keep)
    try:
        with renewal.renewing(session.inventory, loan, bringup, pause):
            run = session.run_steps(list(STEPS), False, bringup=bringup, **variables)
    except BaseException as failure:
        if session.step in PREPARE:
            renewal.drop_claim(session.inventory, loan, bringup)
            raise
        findings = failure.findings if isinstance(failure, Refusal) else []
        console.report(findings)
        if own_loan and not wanted.keep:
            findings = findings + _roll_back(session, own_loan)
        else:
            _say_what_stays(loan, wanted.keep)
        renewal.drop_claim(session.inventory, loan, bringup)
        console.show({"findings": [each.to_json() for each in findings]}, [], wanted.json)
        if isinstance(failure, Refusal):
            raise SystemExit(1) from failure
        raise
    return {**served(run), **run.outcome()}


def _say_what_stays(loan: str, keep: bool) -> None:
    why = "--keep was passed" if keep else "this command did not open it"
    console.advise(f"Loan {loan} stays open, because {why}. End it with invoke trial.teardown.")
    if not keep:
        console.advise(
            "If nothing is serving, the fuse burns on: run this again, or invoke trial.extend, to keep the nodes."
        )


def served(run: runner.Run) -> dict[str, Any]:
    """What the serve step found; empty if it only said what it would do."""
    for node, asked in results.server(run).items():
        if not asked.get("answer"):
            continue
        endpoint = results.trials(run)[node]["serve"]["endpoint"]
        loan = results.facts(run)[node]["loan"]
        return {
            "state": "serving",
            "loan": loan["id"],
            "deadline": results.deadlines(run).get(node, loan["deadline"]),
            "head": node,
            "endpoint": {key: endpoint[key] for key in ("host", "port", "model")},
            "prompt": endpoint["known_answer"]["prompt"],
            "answer": asked["answer"],
            "run_directory": str(paths.runs() / loan["id"]),
        }
    return {}


def _roll_back(session: Session, loan: str) -> list[Finding]:
    for number in runner.STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    console.say("Giving the nodes back. This cannot be interrupted.")
    outcome, findings = teardown.tear_down(session, loan)
    for line in teardown.describe(outcome):
        console.say(line)
    console.report(findings)
    return findings
