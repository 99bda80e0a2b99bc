"""Using a trial that is up. None of these needs the trial's file."""

import os
import re
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from invoke import Context

from sublet.tasks.base import Text, command
from sublet_node import layout
from sublet_node.findings import refusal
from sublet_node.records import Facts

if TYPE_CHECKING:
    from sublet.playing.results import Access

USUAL_PORT = 8000
LOGS = ("serve", "smoke", "ray")


def _number(flag: str, text: str, least: int) -> int:
    """invoke's own conversion ends in a traceback."""
    if not text.isdecimal() or int(text) < least:
        raise refusal("bad-argument", f"{flag} is {text!r}", f"Give a whole number, {least} or more.")
    return int(text)


@command()
def status(_: Context, inventory: Text = None, json: bool = False) -> None:
    """The loan, the server and the residents: idle, partial, serving or failed."""
    from sublet import console
    from sublet.loan import status as statuses
    from sublet.playing import runner
    from sublet.playing.session import Session

    session = Session(inventory)
    if session.lab_is_down:
        console.say("The lab is down.")
    run = runner.Run() if session.lab_is_down else session.play("status")
    found = statuses.summarise(run)
    console.show(found, statuses.describe(found), json)
    console.report(run.findings)
    if run.findings or found["state"] == "failed":
        sys.exit(console.exit_status(run.findings) or 1)


@command(
    prompt="What to ask.",
    max_tokens="The longest answer, in tokens.",
    raw="Have the text completed as it is, without the model's chat template.",
)
def ask(
    _: Context,
    prompt: str,
    inventory: Text = None,
    max_tokens: str = "128",
    raw: bool = False,
    json: bool = False,
) -> None:
    """Ask the model something."""
    from sublet import console
    from sublet.playing import results
    from sublet.playing.session import Session

    if not prompt.strip():
        raise refusal("bad-argument", "There is nothing to ask", "Give a --prompt.")
    most = _number("--max-tokens", max_tokens, 1)
    run = Session(inventory).play("ask", prompt=prompt, max_tokens=most, chat=not raw).checked()
    [asked] = results.server(run).values()
    console.show({"prompt": prompt, "answer": asked["answer"]}, [asked["answer"].strip()], json)


def _reach(inventory: Text, node: Text) -> tuple[str, Facts, "Access"]:
    """A node's name, facts and SSH arguments; by default the head's. Other nodes may be down."""
    from sublet.playing import results
    from sublet.playing.session import Session

    run = Session(inventory).play("inspect", ssh=True)
    hosts = results.hosts(run)
    if not hosts:
        run.checked()
    name = node or next(iter(hosts.values()))["head"]
    if not (access := results.ssh(run).get(name)):
        run.checked()
        raise refusal("bad-argument", f"The inventory has no {name!r}", f"Use one of {', '.join(hosts)}.")
    return name, results.facts(run)[name], access


@command(
    node="Whose log. Default: the head's.",
    unit=f"Which log: {', '.join(LOGS)}. Default: the first of these that the node has. "
    "Without Ray, a node's further launchers write serve-2, serve-3 and so on.",
    lines="How many lines from its end.",
    follow="Go on printing as it grows.",
)
def logs(
    _: Context,
    inventory: Text = None,
    node: Text = None,
    unit: Text = None,
    lines: str = "200",
    follow: bool = False,
) -> None:
    """A log of the running trial, or of the last one."""
    from sublet.playing import ssh
    from sublet_node import streams

    if unit is not None and not re.fullmatch(rf"({'|'.join(LOGS)})(-\d+)?", unit):
        raise refusal("bad-argument", f"There is no log {unit!r}", f"--unit is one of {', '.join(LOGS)}.")
    count = _number("--lines", lines, 0)
    name, facts, access = _reach(inventory, node)
    loan = facts["loan"] or facts["last_loan"]
    written = [each for each in ([unit] if unit else LOGS) if loan and f"{each}.log" in loan["logs"]]
    if not loan or not written:
        raise refusal("step-missing", f"There is no {unit or 'trial'} log yet", "Run invoke trial.bringup.", name)
    path = f"{layout.LOGS}/{loan['id']}/{written[0]}.log"
    tail = ["tail", "-n", str(count), *["-F"] * follow, path]
    if access["is_local"]:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(tail[0], tail)
    connection = ssh.connect(name, access["options"], access["destination"])
    with connection as transport, suppress(KeyboardInterrupt), streams.while_read(transport.close):
        if ssh.stream(transport, tail):
            raise refusal("unreachable", f"{path} could not be read to its end", "Run this command again.", name)


@command(port="The port on this machine's loopback; 0 picks a free one. Default: 8000, or a free one if that is taken.")
def tunnel(_: Context, inventory: Text = None, port: Text = None) -> None:
    """Forward a local port to the server over SSH, until interrupted. It reconnects if SSH is lost."""
    from sublet.playing import tunnel as tunnels

    ports = (USUAL_PORT, 0) if port is None else (_number("--port", port, 0),)
    name, facts, access = _reach(inventory, None)
    if not (served := facts["endpoint"]):
        raise refusal("step-missing", "No server has been started", "Run invoke trial.bringup.", name)
    with tunnels.opened(name, access, (served["host"], served["port"]), *ports) as url, suppress(KeyboardInterrupt):
        how = "It runs on this machine, so it needs no tunnel." if access["is_local"] else "Ctrl-C closes the tunnel."
        print(f"{url}/v1 serves {served['model']}. {how}", flush=True)
        while not access["is_local"]:
            signal.pause()


TASKS = (status, ask, logs, tunnel)
