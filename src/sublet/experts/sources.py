"""Has a trace recorded: here from a folder or the hub, or on a node from its staged checkpoint."""

import importlib.util
import json
import os
from pathlib import Path
from typing import Any

from sublet import console
from sublet.checkpoint import hub
from sublet.experts import on_node, shards
from sublet.experts.job import Job
from sublet.session import Session, checked_trial
from sublet.trial import HUB_ID
from sublet_node.findings import refusal


def here(model: str, job: Job) -> dict[str, Any]:
    if lacking := [name for name in ("torch", "transformers") if not importlib.util.find_spec(name)]:
        fix = 'Run scripts/setup --experts, or pip install ".[experts]" in a clone.'
        raise refusal("extra-missing", f"Tracing on this machine needs {' and '.join(lacking)}", fix)
    with console.progress(lambda: "trace") as listener:
        folder = Path(os.path.abspath(os.path.expanduser(model)))
        if not os.path.isdir(folder):
            listener.doing(f"fetching {model}")
            folder = _download(model)
        shards.check_config(model, folder / "config.json")  # before torch's slow import
        from sublet.experts import tracer

        return tracer.record(folder, model, job, listener.doing)


def _download(model: str) -> Path:
    if not HUB_ID.fullmatch(model):
        raise refusal("bad-argument", f"There is no folder {model!r}", "Give --model a folder or a hub id.")
    config = hub.download(model, "main", "config.json")
    shards.check_config(model, config)  # before any weights are fetched
    commit, listed, _ = hub.listing(model, config.parent.name, lambda name: "/" not in name)
    for file in listed:
        hub.download(model, commit, file["name"])
    return config.parent


def on(node: str, inventory: str | None, trial: str | None, job: Job) -> dict[str, Any]:
    if len(json.dumps(job)) > on_node.LONGEST_JOB:
        raise refusal("bad-argument", f"The prompts exceed {on_node.LONGEST_JOB:,} bytes", "Send a node fewer.")
    path, session = checked_trial(trial), Session(inventory)
    if node not in (nodes := session.play("inventory").checked().of("sublet_host")):
        raise refusal("bad-argument", f"The inventory has no {node!r}", f"Use one of {', '.join(nodes)}.")
    # A node's GPUs belong to its residents or to the server, unless the operator says otherwise.
    job = job._replace(device=job.device or "cpu")
    run = session.play("trace", trial=path, node=node, script=on_node.script(), job=json.dumps(job._asdict()))
    trace: dict[str, Any] = json.loads(run.checked().of("sublet_probe")[node]["found"]["trace"])
    return trace
