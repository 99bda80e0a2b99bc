"""Teardown and the audit: what came of them on each node, as data and as text."""

import os
import time
from typing import Any, cast

from sublet import console
from sublet.playing import results as read
from sublet.playing import runner
from sublet.playing.session import Session
from sublet_node import system
from sublet_node.audit.audit import CHANGED, KEPT, ON_LOAN, UNKNOWN
from sublet_node.findings import RESIDUE, Finding
from sublet_node.lease import lease
from sublet_node.ledger.ledger import by_operator
from sublet_node.records import Host, Loan

CATEGORIES = {KEPT: "kept on purpose", CHANGED: "changed by someone else", UNKNOWN: "unknown", RESIDUE: "RESIDUE"}


def tear_down(session: Session, only_loan: str = "", purge: bool = False) -> tuple[dict[str, Any], list[Finding]]:
    """Keeps the weights, so that the operator has this outcome before a long archiving begins."""
    started = time.monotonic()
    variables = {"loan": only_loan, "purge_store": purge, "weights": "keep"}
    run = runner.Run() if session.lab_is_down else session.play("teardown", **variables)
    unreached = {finding.node for finding in run.findings if finding.id == "unreachable"}
    missing = {finding.node for finding in run.findings if finding.id == "member-missing"}
    failed = {finding.node for finding in run.findings if finding.node}
    nodes = {
        node: _outcome(run.results.get(node, {}), node in unreached, node in missing)
        for node in sorted({*run.results, *failed})
    }
    for node in (name for name, found in nodes.items() if not found["known"] and name not in failed):
        message = "Its results did not arrive, so whether it was given back is unknown"
        run.findings.append(Finding("task-failed", message, "Run invoke trial.teardown again.", node))
    status = console.exit_status(run.findings)
    console.timed("", "teardown", "FAILED" if status in (1, 2) else "changed" if run.changed else "ok", started)
    if unreached:
        _say_what_is_outstanding(nodes, run, read.hosts(session.play("inventory")))
    return {
        "changed": run.changed,
        "nodes": nodes,
        "has_archive": any(host["archive"] for host in read.hosts(run).values()),
        "run_directory": next((each.get("run") for each in read.collected(run).values()), None),
        "findings": [finding.to_json() for finding in run.findings],
    }, run.findings


def dispose_of_weights(
    session: Session, outcome: dict[str, Any], findings: list[Finding], wanted: str | None
) -> tuple[list[str], list[Finding]]:
    """Brings `outcome` up to date. A teardown that is unfinished keeps the weights."""
    has_archive, name = outcome.pop("has_archive"), outcome.pop("named_weights", "")
    chosen = wanted or ("archive" if has_archive else "keep")
    outcome.update(archived=None, deleted=[])
    if chosen == "keep" or not outcome["nodes"]:
        return [], []
    if console.exit_status(findings) in (1, 2):
        return ["The weights are kept until a teardown finishes."], []
    from sublet.checkpoint import disposal  # slow to import, and the residents would wait for it

    done, problems = disposal.put_away(session, chosen, checkpoint_name=name)
    outcome.update(archived=done["archived"], deleted=done["deleted"], changed=outcome["changed"] or done["changed"])
    outcome["findings"] += [each.to_json() for each in problems]
    for each in done["deleted"]:
        node, name = outcome["nodes"][each["node"]], os.path.basename(each["path"])
        node["weights"] = [kept for kept in node["weights"] if os.path.basename(kept["path"]) != name]
        node["differences"] = [one for one in node["differences"] if os.path.basename(one["name"]) != name]
    return disposal.describe(done, bool(problems)), problems


def _say_what_is_outstanding(nodes: dict[str, Any], run: runner.Run, hosts: dict[str, Host]) -> None:
    """A node that was not reached has its residents in the inventory, and the same deadline as its peers."""
    loans = (facts["loan"] or facts["last_loan"] or {} for facts in read.facts(run).values())
    deadline = next((loan.get("deadline") for loan in loans if loan), None)
    for name, found in nodes.items():
        if not (found["reached"] or found["residents"] or found["missing"]):
            residents = [each["name"] for each in hosts[name]["residents"]] if name in hosts else []
            found.update(outstanding=["stopping the trial", *residents, "the clean-up"], deadline=deadline)


def _outcome(results: dict[str, Any], unreached: bool, missing: bool = False) -> dict[str, Any]:
    undone, facts = read.undone.among(results) or {}, read.facts.among(results) or {}
    held, last = facts.get("loan") or {}, facts.get("last_loan") or {}
    kept = {each["path"]: each["size"] for each in facts.get("checkpoints", {}).values()}
    # The timer may have finished the loan between two of the teardown's tasks.
    loan = undone.get("loan") or (None if read.collected.among(results) is None else last.get("id"))
    released = undone.get("released", False) or bool(
        loan and not held and loan == last.get("id") and not last["outstanding"]
    )
    return {
        "loan": loan,
        "reached": not (unreached or missing),
        "missing": missing,
        "known": not missing and (released or bool(undone.get("loan") or (undone and facts))),
        "released": released and not missing,
        "unguarded": facts.get("guard", {}).get("problem") if held and not released else None,
        "outstanding": held.get("outstanding", []),
        "deadline": held.get("deadline"),
        "ending": last.get("ending") if loan == last.get("id") else None,
        "by_operator": released and (loan != last.get("id") or by_operator(last)),
        "residents": read.health.among(results) or [],
        "weights": [{"path": path, "size": size} for path, size in kept.items()],
        **audited(results),
    }


def audited(results: dict[str, Any]) -> dict[str, Any]:
    audit = read.audits.among(results)
    return {"differences": audit["differences"] if audit else [], "purged": read.purged.among(results) or []}


def describe(outcome: dict[str, Any]) -> list[str]:
    lines = []
    for node, found in outcome["nodes"].items():
        lines.append(f"{node}: {_headline(found)}")
        lines += [f"  {resident_line(resident)}" for resident in found["residents"]]
        lines += audit_lines(found)
    if outcome["run_directory"]:
        lines.append(f"Run directory: {outcome['run_directory']}")
    return lines


def _headline(found: dict[str, Any]) -> str:
    if found["released"]:
        return found["ending"] if found["ending"] and not by_operator(cast(Loan, found)) else "given back"
    if found.get("missing"):
        return "UNKNOWN. It is in the loan, but not in this inventory"
    if not found["reached"]:
        latest = f", or by {system.clock(found['deadline'])}" if found["deadline"] else ""
        return (
            f"NOT REACHED. Outstanding, if it is on loan: {', '.join(found['outstanding'])}.\n"
            f"  It gives itself back once it misses its peers{latest}. A rerun finishes sooner"
        )
    if not found.get("known", True):
        return "UNKNOWN. It did not say whether it is on loan"
    if found["loan"]:
        retry = f"may not retry, because {found['unguarded']}" if found.get("unguarded") else "will retry"
        return f"STILL HELD, and the node {retry}. Outstanding: {', '.join(found['outstanding']) or 'see below'}"
    return "not on loan" if not found["outstanding"] else f"in another loan {lease.until(found['deadline'])}"


def resident_line(resident: dict[str, Any]) -> str:
    said = f"{resident['name']:<16} {resident['state']}"
    if resident["state"] == "stopped" and resident["woken_by"]:
        return f"{said}, until {' or '.join(resident['woken_by'])} wakes it"
    if resident["problem"] and resident["unhealthy_before"]:
        said += ", as it was before the loan"
    return said + (f": {resident['problem']}" if resident["problem"] else "")


def audit_lines(found: dict[str, Any]) -> list[str]:
    lines = [f"  purged {each['path']} ({system.amount(each['size'])})" for each in found["purged"]]
    listed = [each for each in found["differences"] if not each.get("on_loan")]
    if on_loan := sum(each.get("count", 1) for each in found["differences"] if each.get("on_loan")):
        lines.append(f"  {on_loan} differences are {ON_LOAN}; --json lists them")
    for category, title in CATEGORIES.items():
        if differences := [each for each in listed if each["category"] == category]:
            lines.append(f"  {title}:")
            for each in differences:
                kind = "" if each["kind"] == "path" else f"{each['kind']} "
                size = f" ({system.amount(each['size'])})" if each["size"] else ""
                lines.append(f"    {kind}{each['name']}{size}: {each['detail']}")
    return lines
