"""The terminal. Results go to standard output; progress and errors to standard error."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from sublet import wording
from sublet.playing.runner import Listener
from sublet_node.findings import BAD_INPUT, RESIDUE, Finding, refusal

# Off a terminal there is no spinner, so a long step says what it is doing this often.
QUIET_SECONDS = 20


def say(text: str) -> None:
    """A terminal that has gone away must not stop a rollback."""
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def advise(text: str) -> None:
    say(wording.usable(text))


def show_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def show(data: Any, lines: Sequence[str], as_json: bool) -> None:
    if as_json:
        show_json(data)
    elif lines:
        print("\n".join(lines), flush=True)


def timed(number: str, name: str, outcome: str, started: float) -> None:
    say(f"{number:>5} {name:<10}{outcome:<13}{time.monotonic() - started:6.1f} s")


@contextmanager
def progress(title: Callable[[], str]) -> Iterator[Listener]:
    if sys.stderr.isatty():
        line = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
        columns = (SpinnerColumn(), TimeElapsedColumn(), line)
        with Progress(*columns, console=Console(stderr=True), transient=True, expand=True) as live:
            task = live.add_task(title())
            yield Listener(
                doing=lambda what: live.update(task, description=f"{title()}: {what}"),
                note=lambda text: say(f"      {text}"),
            )
        return
    last_said = time.monotonic()

    def doing(what: str) -> None:
        nonlocal last_said
        if time.monotonic() - last_said >= QUIET_SECONDS:
            last_said = time.monotonic()
            say(f"      {title()}: {what}")

    # These lines stay in a log, where a task that was only skipped would seem to have been done.
    yield Listener(doing, lambda text: say(f"      {text}"), after=1)


def confirm(question: str) -> None:
    if not sys.stdin.isatty():
        raise refusal("bad-argument", "There is no terminal to ask on; nothing was changed", "Pass --yes.")
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        say("Nothing was changed.")
        sys.exit(1)


def report(findings: Sequence[Finding]) -> None:
    """A finding that holds on several nodes is printed once."""
    nodes: dict[tuple[str, str, str], list[str]] = {}
    for finding in findings:
        nodes.setdefault((finding.id, finding.message, finding.fix), []).append(finding.node)
    for (id, message, fix), where in nodes.items():
        say(wording.finding(Finding(id, message, fix, ", ".join(sorted(filter(None, where))))))


def exit_status(findings: Sequence[Finding]) -> int:
    ids = {finding.id for finding in findings}
    if not ids:
        return 0
    return 3 if ids == {RESIDUE} else 2 if ids <= BAD_INPUT else 1
