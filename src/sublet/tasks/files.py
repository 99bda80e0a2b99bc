"""Tasks that work from the trial file and the inventory, and touch no node."""

import shlex

from invoke import Context

from sublet.tasks.base import Text, command
from sublet_node.findings import Refusal


@command("command", smoke="The smoke run's command.")
def show_command(
    _: Context, inventory: Text = None, trial: Text = None, smoke: bool = False, json: bool = False
) -> None:
    """Print the trial's vllm command line, after checking the trial against the inventory."""
    from sublet import console, context, engine, environment
    from sublet import trial as trials
    from sublet.session import Session, checked_trial, fleet_of

    path = checked_trial(trial)
    fleet = fleet_of(Session(inventory).play("inventory").checked())
    loaded = trials.load(context.choose_trial(path, fleet))
    if findings := list(fleet.shape_findings(loaded)):
        raise Refusal(*findings)
    argv = engine.command(loaded.flags(smoke))
    fabric = {node.name: environment.fabric(node.host) for node in fleet}
    console.show({"command": argv, "fabric": fabric}, [shlex.join(argv)], json)


@command(trial="A trial's name or path.", machine="The nodes' `uname -m`: x86_64 or aarch64.")
def lock(_: Context, trial: str, machine: str = "x86_64") -> None:
    """Resolve a trial's runtime afresh, and write the lock that its runtime.lock names."""
    from sublet import trial as trials
    from sublet.runtime import lock as locks
    from sublet.runtime.resolve import resolve

    runtime = trials.load(trials.find(trial)).runtime
    resolved, path = resolve(runtime, machine), locks.location(runtime, machine)
    resolved.write(path)
    print(f"{len(resolved.packages)} packages locked in {path}")


TASKS = (show_command, lock)
