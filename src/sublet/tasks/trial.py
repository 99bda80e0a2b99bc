"""Bringing a trial up, step by step or whole, and giving the nodes back."""

import sys
from collections.abc import Sequence
from typing import Any

from invoke import Collection, Context

from sublet.steps import PREPARE, STEPS
from sublet.tasks import files, using
from sublet.tasks.base import Text, command


def _show_served(served: dict[str, Any], json: bool) -> None:
    from sublet import console, status

    if json:
        console.show_json({**served, "findings": []})
    elif "answer" in served:
        print(f"Asked {served['prompt']!r}, the model says: {served['answer'].strip().splitlines()[0]}")
        print(status.endpoint_line(served))
        print(f"The nodes are held {status.lease_text(served['deadline'])}.")
        print(f"Run directory: {served['run_directory']}")


def _run_steps(
    names: Sequence[str],
    inventory: Text,
    trial: Text,
    check: bool,
    json: bool,
    yes: bool = False,
    lease: Text = None,
) -> None:
    from sublet import loan
    from sublet.session import Session, checked_trial, fleet_of

    path, session = checked_trial(trial, lease), Session(inventory)
    session.start_lab()
    if {"ray", "quiet"} & set(names) and not (check or session.on_lab):
        session.ask_consent(fleet_of(session.play("inventory").checked()), names, yes)
    run = session.run_steps(names, check, trial=path, lease=lease or "", preparing=names == PREPARE)
    _show_served({**(loan.served(run) if "serve" in names else {}), "changed": run.changed}, json)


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

    body: Any = with_lease if name == "lease" else plain
    body.__doc__ = f"Step {list(STEPS).index(name) + 1}: {STEPS[name]}"
    return command(name)(body)


@command()
def prepare(_: Context, inventory: Text = None, trial: Text = None, check: bool = False, json: bool = False) -> None:
    """Steps 1 to 3: fill the nodes' stores. It needs no loan, so it can run days ahead."""
    _run_steps(PREPARE, inventory, trial, check, json)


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
) -> None:
    """Every step, up to a known answer. If it fails, the loan that it opened is given back."""
    from sublet import loan
    from sublet.session import Session, checked_trial

    path, session = checked_trial(trial, lease), Session(inventory)
    session.start_lab()
    _show_served(loan.bring_up(session, loan.Bringup(path, lease or "", keep, yes, check, json)), json)


@command(trial="Accepted and not needed: each node's ledger says what to undo.", yes="Accepted; nothing is asked.")
def teardown(_: Context, inventory: Text = None, trial: Text = None, yes: bool = False, json: bool = False) -> None:
    """Give the nodes back: stop ours, revert the patch, restore and check the residents. Weights are kept."""
    from sublet import console, loan
    from sublet.session import Session

    session = Session(inventory)
    if session.lab_is_down:
        console.say("The lab is down, so nothing is on loan.")
    outcome, findings = loan.tear_down(session)
    console.show(outcome, loan.describe(outcome), json)
    console.report(findings)
    if findings:
        # Unlike elsewhere, a mistake in the inventory here does not mean that nothing was changed.
        status = console.exit_status(findings)
        sys.exit(1 if status == 2 and outcome["changed"] else status)


@command()
def stop(_: Context, inventory: Text = None) -> None:
    """Stop the server but keep the loan, to serve again with other settings."""
    from sublet.session import Session

    stopped = Session(inventory).play("stop").checked().changed
    print("The server is stopped; the loan is still open." if stopped else "No server was running.")


@command(lease="The time left from now, such as 2h; none holds the nodes until teardown.")
def extend(_: Context, lease: str, inventory: Text = None) -> None:
    """Move every node's deadline."""
    from sublet import context, status
    from sublet.session import Session

    seconds = context.lease_seconds(lease)
    run = Session(inventory).play("extend", seconds=seconds)
    for node, moved in run.of("sublet_deadline").items():
        print(f"{node}: held {status.lease_text(moved['deadline'])}")
    run.checked()


collection = Collection(*map(_step_task, STEPS), prepare, bringup, teardown, stop, extend, *using.TASKS, *files.TASKS)
