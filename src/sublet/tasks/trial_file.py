"""Tasks that work from the trial file and the inventory, and change no node."""

import os
import shlex
from pathlib import Path

from invoke import Context

from sublet.tasks.base import Text, command
from sublet.tasks.plan import plan
from sublet_node.findings import Refusal, advice


@command(
    from_="A hub id; a vllm serve or docker run line in quotes; or a script, Compose file, vLLM config or recipe.",
    out="The trial file to write. It must not exist.",
    runtime="A trial whose runtime to take. Default: the source's image, else the one that sublet ships.",
    variant="Of a vLLM recipe, such as fp8.",
)
def init(_: Context, from_: str, out: str, runtime: Text = None, variant: Text = None, json: bool = False) -> None:
    """Write a trial file from a hub id, a command line or a recipe, and list what it cannot carry over."""
    from sublet import console
    from sublet.recipes import writing

    dropped = writing.create(from_, path := Path(os.path.expanduser(out)), runtime, variant)
    lines = [*["Not carried over:"] * bool(dropped), *(f"  {each}" for each in dropped)]
    lines.append(advice(f"Wrote {path}. See whether it fits with: invoke trial.plan --trial {shlex.quote(str(path))}"))
    console.show({"file": str(path.absolute()), "dropped": dropped}, lines, json)


@command("command", smoke="The smoke run's command.")
def show_command(
    _: Context, inventory: Text = None, trial: Text = None, smoke: bool = False, json: bool = False
) -> None:
    """Print the trial's command line, after checking the trial against the inventory."""
    from sublet import console
    from sublet import trial as trials
    from sublet.engines import serve_flags
    from sublet.engines.vllm import running
    from sublet.launch import context, environment, launches
    from sublet.playing.session import Session, checked_trial, fleet_of

    path, session = checked_trial(trial), Session(inventory)
    fleet = fleet_of(session.play("inventory").checked())
    loaded = trials.load(chosen := context.choose_trial(path, fleet))
    if findings := list(fleet.shape_findings(loaded)):
        raise Refusal(*findings)
    run = loaded.as_run(smoke)
    if serve_flags.wants_auto_offload(loaded.flags(smoke)):
        from sublet.plan import gather

        planned = gather.from_nodes(session, str(chosen)).decide(smoke)
        if planned.findings:
            raise Refusal(*planned.findings)
        run = loaded.as_run(smoke, planned.value, planned.layer_split)
    processes, variables = launches.of(run, fleet).processes, run.env | running.split_environment(run.split())
    settings = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    lines = [" ".join([*settings, shlex.join(each.argv)]) for each in processes]
    if len(processes) > 1:
        where = (f"# On {each.node}, with GPUs {list(each.gpus or ())}" for each in processes)
        lines = [line for pair in zip(where, lines, strict=True) for line in pair]
    found = {
        "command": processes[0].argv,
        "environment": variables,
        "fabric": {node.name: environment.fabric(node.host) for node in fleet if launches.spans_nodes(loaded, fleet)},
        "processes": [{"node": each.node, "gpus": each.gpus, "command": each.argv} for each in processes],
    }
    console.show(found, lines, json)


@command(trial="A trial's name or path.", machine="The nodes' `uname -m`: x86_64 or aarch64.")
def lock(_: Context, trial: str, machine: str = "x86_64") -> None:
    """Resolve a trial's runtime afresh, and write the lock that its runtime.lock names."""
    from sublet import trial as trials
    from sublet.runtime import lock as locks
    from sublet.runtime.resolve import resolve

    runtime = trials.load(trials.find(trial)).runtime
    resolved, path = resolve(runtime, machine), locks.location(runtime, machine)
    resolved.write(path)
    print(f"{resolved.digest or f'{len(resolved.packages)} packages'} locked in {path}")


TASKS = (init, plan, show_command, lock)
