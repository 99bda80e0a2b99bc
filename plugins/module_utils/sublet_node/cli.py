"""The command that a loan installs on each node, for its timer and for its owner."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time

from . import streams, system
from .findings import RESIDUE, Refusal
from .lease import guard, lease, notice, tick
from .ledger import ledger, undo
from .serving import use

DRAIN_SECONDS = 30


def main() -> None:
    streams.guard()
    parser = argparse.ArgumentParser(prog="sublet-node", description="This machine is lent to a model trial.")
    parser.set_defaults(json=False)
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    status = actions.add_parser("status", help="show the loan, as with no action; into a pipe, root gets JSON")
    status.add_argument("--json", action="store_true", help="all of it, for programs")
    back = actions.add_parser(
        "give-back", help=f"end it, after up to {DRAIN_SECONDS} s for requests that are under way"
    )
    back.add_argument("--now", action="store_true", help="do not wait for those")
    actions.add_parser("tick", help="end it only if it is due to end, as the timer does")
    tell = actions.add_parser("tell")
    tell.add_argument("address")
    tell.add_argument("port", type=int)
    options = parser.parse_args()
    if os.geteuid():
        if options.action not in (None, "status") or options.json:
            sys.exit("Run this as root.")
        print(notice.posted(), end="")
        return
    if options.action == "tell":
        use.tell(options.address, options.port)
    system.outlive_terminal()
    try:
        sys.exit(_run(options))
    except Refusal as refusal:
        sys.exit(str(refusal))


def _run(options: argparse.Namespace) -> int:
    if options.action in (None, "status"):
        loan = (book := ledger.read()) and lease.summary(book)
        if options.json or (options.action and not sys.stdout.isatty()):
            print(json.dumps(loan, indent=1))
        else:
            print(notice.text(loan) if loan else notice.NOT_LENT, end="")
        for finding in guard.look(book).findings():
            print(finding, file=sys.stderr)
        return 0
    if options.action == "give-back" and not options.now:
        _drain()
    outcome = tick.tick() if options.action == "tick" else undo.undo(cause=undo.Cause("the node's owner", "taken-back"))
    if outcome is None or outcome.loan is None:
        return 0
    print(f"Loan {outcome.loan} {'was' if outcome.released else 'is not yet'} {outcome.ending}.")
    for finding in outcome.findings:
        print(finding, file=sys.stderr)
    if any(finding.id != RESIDUE for finding in outcome.findings):
        return 1
    return 3 if outcome.findings else 0


def _drain() -> None:
    until = time.monotonic() + DRAIN_SECONDS
    if count := use.under_way():
        print(f"Waiting up to {DRAIN_SECONDS} s for the requests that are under way: {count}.", flush=True)
    while count and time.monotonic() < until:
        time.sleep(0.5)
        count = use.under_way()
