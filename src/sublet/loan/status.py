"""What the fleet is doing, from the status playbook's results."""

from typing import Any

from sublet.loan import teardown
from sublet.playing import results, runner
from sublet_node import system
from sublet_node.findings import Finding
from sublet_node.lease import lease
from sublet_node.records import Loan

MOST_EVENTS = 8
LOAN_KEYS = ("id", "trial", "operator", "opened", "deadline", "steps", "ending", "events", "fuse", "trouble", "damage")


def summarise(run: runner.Run) -> dict[str, Any]:
    """Adds a finding to `run` for a node that has neither facts nor a finding."""
    facts, health = results.facts(run), results.health(run)
    for name in sorted(set(run.results) - set(facts) - {each.node for each in run.findings}):
        run.findings.append(Finding("task-failed", "Its state did not arrive", "Run invoke trial.status again.", name))
    head, server = next(iter(results.server(run).items()), (None, {}))
    if server.get("cause"):  # Its fix was worded on the node.
        server = {**server, "cause": Finding.from_json(server["cause"]).to_json()}
    nodes = {
        name: {
            "loan": _shown(found["loan"]),
            "last_loan": _shown(found["last_loan"]),
            "guard": {key: found.get("guard", {}).get(key) for key in ("problem", "overdue")},
            "ray": found["ray"],
            "residents": health.get(name, []),
        }
        for name, found in facts.items()
    }
    loans = [each["loan"] for each in facts.values() if each["loan"]]
    if server.get("state") in ("serving", "failed"):
        state = server["state"]
    else:
        # A node that did not report may be holding a loan.
        state = "partial" if loans or run.findings else "idle"
    endpoint = head and facts[head]["endpoint"]
    claim = head and facts[head].get("claim")
    return {
        "state": state,
        "trial": loans[0]["trial"] if loans else None,
        "trial_file": loans[0].get("trial_file") if loans else None,
        "bringup": claim and {key: claim[key] for key in ("operator", "trial")},
        "head": head,
        "endpoint": endpoint and shown_endpoint(endpoint),
        "server": {key: server.get(key) for key in ("state", "answer", "problem", "cause")},
        "nodes": nodes,
        "unknown": sorted({each.node for each in run.findings if each.node} - set(nodes)),
        "findings": [finding.to_json() for finding in run.findings],
    }


def _shown(loan: Loan | None) -> dict[str, Any] | None:
    return {key: loan.get(key) for key in LOAN_KEYS} if loan else None


def shown_endpoint(endpoint: dict[str, Any]) -> dict[str, Any]:
    shared = {"shared_at": endpoint["shared_at"]} if endpoint.get("shared_at") else {}
    return {key: endpoint[key] for key in ("host", "port", "model")} | shared


def endpoint_line(found: dict[str, Any]) -> str:
    line = "Endpoint: {model} at {host}:{port} on {head}".format(head=found["head"], **found["endpoint"])
    return (
        f"{line}. Others reach it at {url}, with the API key" if (url := found["endpoint"].get("shared_at")) else line
    )


def describe(status: dict[str, Any]) -> list[str]:
    lines = [f"State: {status['state']}" + (f" (trial {status['trial']})" if status["trial"] else "")]
    if status.get("bringup"):
        lines.append("{operator} is bringing up trial {trial}".format(**status["bringup"]))
    if status["endpoint"]:
        lines.append(endpoint_line(status))
    if status["server"]["problem"] or status["server"]["state"] == "starting":
        lines.append(f"Server: {status['server']['problem'] or 'starting'}")
    if cause := status["server"].get("cause"):
        lines.append(f"  On {cause['node'] or status['head']}. {cause['fix']} See {cause['runbook']}")
    for name, node in status["nodes"].items():
        if held := node["loan"]:
            fuse = ", or longer while the command that borrowed it runs" if held["fuse"] else ""
            lines.append(
                f"{name}: on loan to {held['operator']} {lease.until(held['deadline'])}{fuse}; Ray {node['ray']}"
            )
            if problem := node.get("guard", {}).get("problem"):
                lines.append(f"  NOT GUARDED: {problem}")
            if overdue := node.get("guard", {}).get("overdue"):
                lines.append(f"  OVERDUE: {overdue}")
            if held["damage"]:
                lines.append(f"  its ledger is damaged ({held['damage']}), so it is giving itself back")
            if (trouble := held["trouble"]) and not held["ending"]:
                lines.append(f"  gives itself back at {system.clock(trouble['until'])}, because {trouble['what']}")
        else:
            lines.append(
                f"{name}: not on loan"
                + (f"; last lent to {node['last_loan']['operator']}" if node["last_loan"] else "")
            )
        events = (node["loan"] or node["last_loan"] or {}).get("events", [])[-MOST_EVENTS:]
        lines += [f"  {system.clock(each['at'])}  {each['event']}" for each in events]
        lines += [f"  {teardown.resident_line(resident)}" for resident in node["residents"]]
    return lines + [f"{name}: UNKNOWN; it may be on loan" for name in status.get("unknown", [])]
