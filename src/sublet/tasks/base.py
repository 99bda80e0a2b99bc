"""What every task shares: its flags' help, and how it ends."""

import functools
import inspect
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import invoke

from sublet.tasks import core_flags
from sublet_node import streams
from sublet_node.findings import Refusal, refusal

Text = str | None

HELP = {
    "inventory": "An inventory folder or file. Default: Ansible's own setting; in a clone, the lab.",
    "trial": "A trial's name or path. Default: the running trial, else the inventory's default.",
    "lease": "How long to hold the nodes, such as 90m; until when, such as 18:30; or none, for until teardown.",
    "purge": "Also remove the environments, images and caches that are kept for the next trial. Weights stay.",
    "deep": "Read every weight back from the disk, and repeat the checks that have passed before.",
    "json": "Print the result as JSON.",
    "yes": "Stop residents without asking.",
    "check": "Say what would change, and change nothing.",
    "keep": "After a failure, keep the loan as it is instead of giving the nodes back.",
    "node": "The node's name in the inventory.",
}


@contextmanager
def ending(as_json: bool) -> Iterator[None]:
    try:
        yield
    except SystemExit as end:
        if end.code:  # Else the next task on the command line is still to run.
            raise
    except Refusal as refused:
        _fail(refused, as_json)
    except MemoryError:
        _fail(refusal("task-failed", "This command ran out of memory", "Free some, or raise ulimit -v."), as_json)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(1)


def _fail(refused: Refusal, as_json: bool) -> None:
    from sublet import console

    if as_json:
        console.show_json(refused.to_json())
    console.report(refused.findings)
    sys.exit(console.exit_status(refused.findings))


def command(task_name: str | None = None, /, **own_help: str) -> Callable[[Callable[..., None]], Any]:
    """A task that reports a refusal as findings and an exit status, never as a traceback."""

    def decorate(body: Callable[..., None]) -> Any:
        @functools.wraps(body)
        def guarded(context: invoke.Context, *args: Any, **options: Any) -> None:
            from sublet.playing import runner

            streams.guard()
            for number in runner.heeded_signals():
                signal.signal(number, signal.default_int_handler)
            with ending(bool(options.get("json"))):
                body(context, *args, **core_flags.applied(context.config, options, "check" in flags))

        flags = list(inspect.signature(body).parameters)[1:]
        described = {flag: (HELP | own_help)[flag] for flag in flags}
        return invoke.task(guarded, name=task_name, help=described, auto_shortflags=False)

    return decorate
