"""Bringing a trial up, step by step or whole, and giving the nodes back."""

import sys
from collections.abc import Sequence
from typing import Any

from invoke import Collection, Context

from sublet.loan.steps import PREPARE, STEPS
from sublet.tasks import diagnosing, measuring, server, trial_file, unattended
from sublet.tasks.base import Text, command
from sublet_node.findings import RESIDUE, Finding

_ASKING = {"ray", "quiet"}  # the steps that stop residents


def _show_served(served: dict[str, Any], json: bool) -> None:
    from sublet import console
    from sublet.loan import status
    from sublet_node.lease.lease import until

    if json:
        console.show_json({**served, "findings": []})
    elif "answer" in served:
        print(f"Asked {served['prompt']!r}, the model says: {served['answer'].strip().splitlines()[0]}")
        print(status.endpoint_line(served))
        print(f"The nodes are held {until(served['deadline'])}.")
        print(f"Run directory: {served['run_directory']}")


def _run_steps(
    names: Sequence[str],
    inventory: Text,
    trial: Text,
    check: bool,
    json: bool,
    yes: bool = False,
    lease: Text = None,
    deep: bool = False,
) -> None:
    from sublet import console
    from sublet.loan import bringup, hold
    from sublet.playing import results
    from sublet.playing.session import Session, checked_trial
    from sublet_node.lease.lease import until

    path, session = checked_trial(trial, lease), Session(inventory)
    session.start_lab()
    if lease is not None and session.inspect().loan:
        console.advise(hold.KEEPS_ITS_LEASE)
    if _ASKING & set(names) and not (check or session.on_lab):
        with hold.hold(session, path, steps=names, yes=yes, renew=False) as held:
            run = held.run()
    else:  # With nothing to ask, the nodes need not be read first.
        run = session.run_steps(names, check, trial=path, lease=lease or "", deep=deep, preparing=names == PREPARE)
    copied = {node: {"files": e["sent"], "seconds": e["seconds"]} for node, e in results.copied(run).items()}
    served = bringup.served(run) if "serve" in names else {}
    more: dict[str, Any] = {"copied": copied} if "stage" in names else {}
    if "fabric" in names:
        more["measured"] = next(iter(results.links(run).values()), {})
    if ends := results.leases(run):
        more["deadline"] = min(filter(None, ends.values()), default=None)
        console.say(f"The nodes are held {until(more['deadline'])}.")
    _show_served({**served, **more, **run.outcome()}, json)


def _step_task(name: str) -> Any:
    def plain(
        _: Context,
        inventory: Text = None,
        trial: Text = None,
        check: bool = False,
        json: bool = False,
        yes: bool = False,
    ) -> None:
        _run_steps([name], inventory, trial, check, json, yes)

    def with_lease(
        _: Context,
        inventory: Text = None,
        trial: Text = None,
        lease: Text = None,
        check: bool = False,
        json: bool = False,
    ) -> None:
        _run_steps([name], inventory, trial, check, json, lease=lease)

    def with_depth(
        _: Context,
        inventory: Text = None,
        trial: Text = None,
        check: bool = False,
        json: bool = False,
        yes: bool = False,
        deep: bool = False,
    ) -> None:
        _run_steps([name], inventory, trial, check, json, deep=deep)

    body: Any = {"lease": with_lease, "stage": with_depth}.get(name, plain)
    body.__doc__ = f"Step {list(STEPS).index(name) + 1}: {STEPS[name]}"
    asks = name in _ASKING
    return command(name, **({} if asks else {"yes": "Changes nothing: this step never asks."}))(body)


@command()
def prepare(
    _: Context, inventory: Text = None, trial: Text = None, check: bool = False, json: bool = False, deep: bool = False
) -> None:
    """Steps 1 to 3: fill the nodes' stores. It needs no loan, so it can run days ahead."""
    _run_steps(PREPARE, inventory, trial, check, json, deep=deep)


@command()
def bringup(
    _: Context,
    inventory: Text = None,
    trial: Text = None,
    lease: Text = None,
    keep: bool = False,
    yes: bool = False,
    check: bool = False,
    json: bool = False,
    deep: bool = False,
) -> None:
    """Every step, up to a known answer. If it fails, the loan that it opened is given back."""
    from sublet.loan import bringup
    from sublet.playing.session import Session, checked_trial

    path, session = checked_trial(trial, lease), Session(inventory)
    session.start_lab()
    _show_served(bringup.bring_up(session, bringup.Bringup(path, lease or "", keep, yes, check, json, deep)), json)


@command(
    trial="Which of the loan's trials you mean. Default: its last. If it was never in the loan, nothing is put away.",
    yes="Delete the weights without asking. Only --weights delete asks, and only on a terminal.",
    weights="keep, archive or delete the trial's weights. Default: archive if a node has sublet_archive, else keep.",
)
def teardown(
    _: Context,
    inventory: Text = None,
    trial: Text = None,
    purge: bool = False,
    yes: bool = False,
    json: bool = False,
    weights: Text = None,
) -> None:
    """Give the nodes back: stop ours, revert the patch, restore and check the residents, audit, archive or keep."""
    from sublet import console
    from sublet.loan.teardown import describe
    from sublet.loan.winding_up import Wishes, give_back, see_to_weights
    from sublet.playing.session import Session

    session, wishes = Session(inventory), Wishes(trial, weights, purge, yes)
    if session.lab_is_down:
        console.say("The lab is down, so nothing is on loan.")
    outcome, findings, objections = give_back(session, wishes)
    console.show(None, [] if json else describe(outcome), False)
    console.report(findings)
    lines, problems = see_to_weights(session, wishes, outcome, findings, objections)
    console.show(outcome, lines, json)
    console.report(problems)
    if findings or problems:
        # Unlike elsewhere, a mistake in the inventory here does not mean that nothing was changed.
        status = console.exit_status(findings + problems)
        sys.exit(1 if status == 2 and outcome["changed"] else status)


@command()
def stop(_: Context, inventory: Text = None) -> None:
    """Stop the server but keep the loan, to serve again with other settings."""
    from sublet.playing.session import Session

    stopped = Session(inventory).play("stop").checked().changed
    print("The server is stopped; the loan is still open." if stopped else "No server was running.")


@command()
def audit(_: Context, inventory: Text = None, purge: bool = False, json: bool = False) -> None:
    """Compare each node with its state at the start of the open or the last loan."""
    from sublet import console
    from sublet.loan.teardown import audit_lines, audited
    from sublet.playing import results
    from sublet.playing.session import Session

    run = Session(inventory).play("audit", purge_store=purge)
    nodes, lines, findings = {}, [], list(run.findings)
    for node, own in run.results.items():
        if found := results.audits.among(own):
            nodes[node] = {"loan": found["loan"], "compared": found["compared"], **audited(own)}
            against = (
                f"against the start of loan {found['loan']}" if found["compared"] else "no starting state on record"
            )
            lines += [f"{node}: {against}", *audit_lines(nodes[node])]
        elif all(each.node != node or each.id == RESIDUE for each in findings):
            message = "The audit's result did not arrive, so the node's state is unknown"
            findings.append(Finding("task-failed", message, "Run this command again.", node))
    console.show({"nodes": nodes, "findings": [each.to_json() for each in findings]}, lines, json)
    console.report(findings)
    sys.exit(console.exit_status(findings))


@command(lease="The time left from now, such as 2h; a clock time, such as 18:30; or none, for until teardown.")
def extend(_: Context, lease: str, inventory: Text = None, json: bool = False) -> None:
    """Move every node's deadline."""
    from sublet import console
    from sublet.loan.lease import seconds_left
    from sublet.playing import results
    from sublet.playing.session import Session
    from sublet_node.lease.lease import until

    seconds = seconds_left(lease)
    run = Session(inventory).play("extend", seconds=seconds)
    moved = {node: {"deadline": each} for node, each in results.deadlines(run).items()}
    lines = [f"{node}: held {until(each['deadline'])}" for node, each in moved.items()]
    said = {key: [each.to_json() for each in getattr(run, key)] for key in ("findings", "warnings")}
    console.show({"nodes": moved, **said}, lines, json)
    console.report(run.findings)
    if missed := sorted({each.node for each in run.findings if each.node}):
        console.say(f"The deadline was NOT moved on {', '.join(missed)}. When one node leaves, the trial ends.")
    sys.exit(console.exit_status(run.findings))


collection = Collection(
    *map(_step_task, STEPS),
    prepare,
    bringup,
    unattended.run,
    teardown,
    audit,
    stop,
    extend,
    *server.TASKS,
    diagnosing.diagnose,
    *measuring.TASKS,
    *trial_file.TASKS,
)
