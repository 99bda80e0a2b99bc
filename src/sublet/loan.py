"""Bringup with its rollback, and teardown."""

import signal
import time
from dataclasses import dataclass
from typing import Any

from sublet import console, context, paths, runner
from sublet.session import Session
from sublet.steps import PREPARE, STEPS
from sublet_node import system
from sublet_node.findings import Finding, Refusal


@dataclass(frozen=True)
class Bringup:
    trial: str
    lease: str
    keep: bool
    yes: bool
    check: bool
    json: bool


def bring_up(session: Session, wanted: Bringup) -> dict[str, Any]:
    fleet = session.inspect()
    path = context.choose_trial(wanted.trial, fleet)
    # The id is chosen here, so that a rollback can end this loan and no other.
    own_loan = None if fleet.loan else context.new_loan_id(path.stem)
    loan = own_loan or (fleet.loan or {})["id"]
    if wanted.lease and not own_loan:
        console.say("The loan that is open keeps its deadline; invoke trial.extend moves it.")
    if not wanted.check:
        session.ask_consent(fleet, list(STEPS), wanted.yes)
    try:
        run = session.run_steps(list(STEPS), wanted.check, trial=str(path), loan=loan, lease=wanted.lease)
    except BaseException as failure:
        if wanted.check or session.step in PREPARE:
            raise
        findings = failure.findings if isinstance(failure, Refusal) else []
        console.report(findings)
        if own_loan and not wanted.keep:
            findings = findings + _roll_back(session, own_loan)
        else:
            why = "--keep was passed" if own_loan else "this command did not open it"
            console.say(f"Loan {loan} stays open, because {why}. End it with invoke trial.teardown.")
        console.show({"findings": [each.to_json() for each in findings]}, [], wanted.json)
        if isinstance(failure, Refusal):
            raise SystemExit(1) from failure
        raise
    return {**served(run), "changed": run.changed}


def served(run: runner.Run) -> dict[str, Any]:
    """What the serve step found; empty if it only said what it would do."""
    for node, asked in run.of("sublet_server").items():
        endpoint = run.of("sublet_trial")[node]["serve"]["endpoint"]
        loan = run.of("sublet_facts")[node]["loan"]
        return {
            "state": "serving",
            "loan": loan["id"],
            "deadline": loan["deadline"],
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
    outcome, findings = tear_down(session, loan)
    for line in describe(outcome):
        console.say(line)
    console.report(findings)
    return findings


def tear_down(session: Session, only_loan: str = "") -> tuple[dict[str, Any], list[Finding]]:
    started = time.monotonic()
    run = runner.Run() if session.lab_is_down else session.play("teardown", loan=only_loan)
    outcome = "FAILED" if run.findings else "changed" if run.changed else "ok"
    console.timed("", "teardown", outcome, started)
    nodes = {}
    for node, results in sorted(run.results.items()):
        undone = results.get("sublet_undo", {})
        kept = {each["path"]: each["size"] for each in results.get("sublet_facts", {}).get("checkpoints", {}).values()}
        nodes[node] = {
            "loan": undone.get("loan"),
            "released": undone.get("released", False),
            "residents": results.get("sublet_health", {}).get("residents", []),
            "weights": [{"path": path, "size": size} for path, size in kept.items()],
        }
    return {
        "changed": run.changed,
        "nodes": nodes,
        "run_directory": next((each.get("run") for each in run.of("sublet_collect").values()), None),
        "findings": [finding.to_json() for finding in run.findings],
    }, run.findings


def describe(outcome: dict[str, Any]) -> list[str]:
    lines = []
    for node, found in outcome["nodes"].items():
        held = "given back" if found["released"] else "STILL HELD" if found["loan"] else "not on loan"
        lines.append(f"{node}: {held}")
        lines += [f"  {resident_line(resident)}" for resident in found["residents"]]
        lines += [f"  weights kept at {each['path']} ({system.amount(each['size'])})" for each in found["weights"]]
    if outcome["run_directory"]:
        lines.append(f"Run directory: {outcome['run_directory']}")
    return lines


def resident_line(resident: dict[str, Any]) -> str:
    return f"{resident['name']:<16} {resident['state']}" + (f": {resident['problem']}" if resident["problem"] else "")
