"""The first page of `sublet --help`: the tasks in the order that a trial needs them."""

import difflib
import textwrap
from collections.abc import Iterator

from invoke import Collection

from sublet.loan.steps import STEPS
from sublet_node.findings import Refusal, refusal

FIRST_TRIAL = {
    "site.init --hosts A,B": "Name the machines. For this one alone, give localhost.",
    "site.discover": "Find their GPUs, and the services that use them.",
    "trial.init --from MODEL --out FILE": "Write a trial from a hub id or a `vllm serve` line.",
    "trial.plan": "See whether the model fits.",
    "trial.bringup": "Pause the services, and serve the model.",
    "trial.ask --prompt TEXT": "Ask it something.",
    "trial.teardown": "Give the machines back.",
}
# A name that ends in a dot stands for every task that begins so.
GROUPS = {
    "While it serves": "trial.status trial.logs trial.tunnel trial.extend trial.stop",
    "Measuring": "trial.bench trial.quality trial.sweep trial.report trial.runs",
    "With nobody there": "trial.run site.schedule site.night",
    "Getting ready": "trial.prepare trial.command trial.lock",
    "Afterwards": "trial.diagnose trial.audit site.remove",
    "Weights": "checkpoint.",
    "Bringup's steps": " ".join(f"trial.{step}" for step in STEPS),
    "Experts": "experts.",
    "The practice lab": "lab.",
}


def lines(namespace: Collection) -> Iterator[str]:
    yield "sublet borrows GPU workstations, serves a model on them, and gives them back."
    yield "\nA first trial, in order:\n"
    yield from (f"  {line:<36}{does}" for line, does in FIRST_TRIAL.items())
    yield "\nThe other tasks:\n"
    for title, listed in GROUPS.items():
        names = [each for each in namespace.task_names if each.startswith(listed)] or listed.split()
        yield textwrap.fill(", ".join(names), 100, initial_indent=f"  {title:<20}", subsequent_indent=" " * 22)
    yield "\n`sublet TASK --help` gives a task's flags, and `sublet --list` a line on each task."
    yield "\nOptions, before the task:\n"


def unknown(word: str, namespace: Collection) -> Refusal:
    names = list(namespace.task_names)
    close = [each for each in names if word in each.split(".")]
    close = close or difflib.get_close_matches(word if "." in word else f"trial.{word}", names, 1, 0.8)
    fix = f"Did you mean {' or '.join(close)}?" if 0 < len(close) < 4 else "Pass --help to see the tasks."
    return refusal("bad-argument", f"There is no task {word!r}", fix)
