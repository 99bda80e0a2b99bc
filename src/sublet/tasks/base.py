"""What every task shares: its flags' help, and how it ends."""

import functools
import inspect
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

import invoke

from sublet_node.findings import Refusal

Text = str | None

HELP = {
    "inventory": "An inventory folder or file. Default: Ansible's own setting, which ships as the lab.",
    "trial": "A trial's name or path. Default: the running trial, else the inventory's default.",
    "lease": "How long to hold the nodes, such as 90m; until when, such as 18:30; or none, for until teardown.",
    "purge": "Also remove the environments and caches that are kept for the next trial. Weights stay.",
    "deep": "Read every weight back from the disk, even those unchanged since their last check.",
    "json": "Print the result as JSON.",
    "yes": "Stop residents without asking.",
    "check": "Say what would change, and change nothing.",
    "keep": "After a failure, keep the loan as it is instead of giving the nodes back.",
    "node": "The node's name in the inventory.",
}


def command(task_name: str | None = None, /, **own_help: str) -> Callable[[Callable[..., None]], Any]:
    """A task that reports a refusal as findings and an exit status, never as a traceback."""

    def decorate(body: Callable[..., None]) -> Any:
        @functools.wraps(body)
        def guarded(*args: Any, **options: Any) -> None:
            from sublet import console, runner

            for number in runner.heeded_signals():
                signal.signal(number, signal.default_int_handler)
            try:
                body(*args, **options)
            except Refusal as refusal:
                if options.get("json"):
                    console.show_json(refusal.to_json())
                console.report(refusal.findings)
                sys.exit(console.exit_status(refusal.findings))
            except KeyboardInterrupt:
                console.say("Interrupted.")
                sys.exit(1)
            except BrokenPipeError:  # The reader, such as head, has had enough.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

        flags = list(inspect.signature(body).parameters)[1:]
        described = {flag: (HELP | own_help)[flag] for flag in flags}
        return invoke.task(guarded, name=task_name, help=described, auto_shortflags=False)

    return decorate
