"""Reading a log that the operator has, from sublet or from anywhere else."""

import os
import sys
from dataclasses import replace

from invoke import Context

from sublet.tasks.base import Text, command
from sublet_node.findings import refusal

LONGEST_LOG = 32 << 20


@command(
    log="The server's log; /dev/stdin reads a pipe.",
    engine="The engine that wrote it. Default: the one that the log shows, else vllm.",
)
def diagnose(_: Context, log: str, engine: Text = None, json: bool = False) -> None:
    """Say why a server failed, from any log of it. Touches no node. Exits 1 if it finds a failure."""
    from sublet import console, engines, wording
    from sublet_node import reading
    from sublet_node.serving import diagnosis, logs

    if engine and engine not in engines.known():
        raise refusal("bad-argument", f"There is no engine {engine!r}", f"Use one of {', '.join(engines.known())}.")
    try:
        text = reading.file_or_pipe(os.path.expanduser(log), LONGEST_LOG).decode("utf-8-sig", errors="replace")
    except OSError as error:
        fix = f"Give the log's path, or its last {LONGEST_LOG >> 20} MiB."
        raise refusal("bad-argument", f"{log} cannot be read: {error.strerror}", fix) from error
    # A log that was cut short by a power failure has NULs too, but not in its first line.
    if "\0" in text.partition("\n")[0] or not (lines := logs.latest_start(text)):
        what = "not UTF-8 text" if "\0" in text else "empty"
        raise refusal("bad-argument", f"{log} is {what}", "Give the server's output as plain text, uncompressed.")
    signed = (name for name, each in engines.known().items() if any(mark in text for mark in each.signatures))
    chosen = engines.known()[engine or next(signed, engines.DEFAULT)]
    if not (found := diagnosis.of_log(lines, chosen.log_guide())):
        last = logs.cause(lines[-1:])
        console.show({"findings": [], "last_line": last}, [f"It shows no failure. Its last line is: {last}"], json)
        return
    found = replace(found, fix=found.fix or "This is no cause that sublet knows. Read the traceback above that line.")
    console.show({"findings": [found.to_json()]}, [wording.finding(found)], json)
    sys.exit(1)
