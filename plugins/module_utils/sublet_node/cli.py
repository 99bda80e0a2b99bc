"""The command that a loan installs on each node, for its timer and for its owner."""

from __future__ import annotations

import argparse
import json
import os
import sys

from . import streams, system
from .findings import RESIDUE, Refusal
from .lease import guard, lease, tick
from .ledger import ledger, undo


def main() -> None:
    streams.guard()
    parser = argparse.ArgumentParser(prog="sublet-node", description="This machine is lent to a model trial.")
    parser.add_argument(
        "action",
        choices=["status", "give-back", "tick"],
        help="show the loan; end it now; or end it only if it is due to end, as the timer does",
    )
    action = parser.parse_args().action
    if os.geteuid():
        sys.exit("Run this as root.")
    system.outlive_terminal()
    try:
        sys.exit(_run(action))
    except Refusal as refusal:
        sys.exit(str(refusal))


def _run(action: str) -> int:
    if action == "status":
        book = ledger.read()
        print(json.dumps(book and lease.summary(book), indent=1))
        for finding in guard.look(book).findings():
            print(finding, file=sys.stderr)
        return 0
    outcome = tick.tick() if action == "tick" else undo.undo(cause=undo.Cause("the node's owner", "taken-back"))
    if outcome is None or outcome.loan is None:
        return 0
    print(f"Loan {outcome.loan} {'was' if outcome.released else 'is not yet'} {outcome.ending}.")
    for finding in outcome.findings:
        print(finding, file=sys.stderr)
    if any(finding.id != RESIDUE for finding in outcome.findings):
        return 1
    return 3 if outcome.findings else 0
