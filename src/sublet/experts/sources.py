"""Has a trace recorded: here from a folder or the hub, or on a node from its staged checkpoint."""

import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any

from sublet import console
from sublet.experts import on_node, shards
from sublet.experts.job import Job
from sublet.session import Session, checked_trial
from sublet.trial import HUB_ID
from sublet_node.findings import refusal


def here(model: str, job: Job) -> dict[str, Any]:
    if lacking := [name for name in ("torch", "transformers") if not importlib.util.find_spec(name)]:
        fix = 'Run scripts/setup --experts, or pip install ".[experts]" in a clone.'
        raise refusal("extra-missing", f"Tracing on this machine needs {' and '.join(lacking)}", fix)
    folder = Path(os.path.abspath(os.path.expanduser(model)))
    if not os.path.isdir(folder):
        folder = _download(model)
    shards.check_config(model, folder / "config.json")  # before torch's slow import
    with console.progress(lambda: "trace") as listener:
        from sublet.experts import tracer

        return tracer.record(folder, model, job, listener.doing)


def _download(model: str) -> Path:
    if not HUB_ID.fullmatch(model):
        raise refusal("bad-argument", f"There is no folder {model!r}", "Give --model a folder or a hub id.")
    shards.check_config(model, _fetch(model, ["config.json"]) / "config.json")  # before any weights
    return _fetch(model, ["*.safetensors", "*.json", "*.jinja", "*.model", "*.txt"])


def _fetch(model: str, names: list[str]) -> Path:
    """Into the hub's usual cache, which also answers offline."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        return Path(snapshot_download(model, allow_patterns=names, ignore_patterns="*/*"))
    except Exception as error:  # The hub's client raises its own errors, and those of its HTTP library.
        message = f"The hub did not give {model}: {' '.join(str(error).split())[:400]}"
        raise refusal("checkpoint-source", message, "Check --model. For a gated model, run hf auth login.") from error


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
