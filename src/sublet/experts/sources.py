"""Has a trace recorded: here from a folder or the hub, or on a node from its staged checkpoint."""

import importlib.util
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sublet import console
from sublet.experts import on_node, shards
from sublet.experts.job import Job
from sublet.playing import results
from sublet.playing.session import Session, checked_trial
from sublet.trial.values import HUB_ID
from sublet_node.findings import refusal

FILES = ["*.safetensors", "*.json", "*.jinja", "*.model", "*.txt"]


def here(model: str, job: Job) -> dict[str, Any]:
    if lacking := [name for name in ("torch", "transformers") if not importlib.util.find_spec(name)]:
        fix = 'Run scripts/setup --experts, or pip install ".[experts]" in a clone.'
        raise refusal("extra-missing", f"Tracing on this machine needs {' and '.join(lacking)}", fix)
    folder = Path(os.path.abspath(os.path.expanduser(model)))
    if not os.path.isdir(folder):
        folder = download(model)
    shards.check_config(model, folder / "config.json")  # before torch's slow import
    with console.progress(lambda: "trace") as listener:
        from sublet.experts import tracer

        return tracer.record(folder, model, job, listener.doing)


def download(model: str) -> Path:
    """Into the hub's usual cache, which also answers offline."""
    if not HUB_ID.fullmatch(model):
        raise refusal("bad-argument", f"There is no folder {model!r}", "Give --model a folder or a hub id.")
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    with _hub_errors(model):
        config = Path(hf_hub_download(model, "config.json"))
    shards.check_config(model, config)  # before any weights
    with _hub_errors(model):
        # The config's own commit: a mirror may name another for the branch, which it cannot list.
        return Path(snapshot_download(model, revision=config.parent.name, allow_patterns=FILES, ignore_patterns="*/*"))


@contextmanager
def _hub_errors(model: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's client raises its own errors, and those of its HTTP library.
        message = f"The hub did not give {model}: {' '.join(str(error).split())[:400]}"
        raise refusal("checkpoint-source", message, "Check --model. For a gated model, run hf auth login.") from error


def on(node: str, inventory: str | None, trial: str | None, job: Job) -> dict[str, Any]:
    if len(json.dumps(job)) > on_node.LONGEST_JOB:
        raise refusal("bad-argument", f"The prompts exceed {on_node.LONGEST_JOB:,} bytes", "Send a node fewer.")
    path, session = checked_trial(trial), Session(inventory)
    if node not in (nodes := results.hosts(session.play("inventory").checked())):
        raise refusal("bad-argument", f"The inventory has no {node!r}", f"Use one of {', '.join(nodes)}.")
    # A node's GPUs belong to its residents or to the server, unless the operator says otherwise.
    job = job._replace(device=job.device or "cpu")
    run = session.play("trace", trial=path, node=node, script=on_node.script(), job=json.dumps(job._asdict()))
    trace: dict[str, Any] = json.loads(results.probed(run.checked())[node]["trace"])
    return trace
