"""The command that a loan installs on each node, for its timer and for its owner."""

from __future__ import annotations

import argparse
import json
import os
import signal
import sys

from . import ledger, undo
from .findings import RESIDUE, Refusal


def main() -> None:
    parser = argparse.ArgumentParser(prog="sublet-node", description="This machine is lent to a model trial.")
    parser.add_argument(
        "action",
        choices=["status", "give-back", "tick"],
        help="show the loan; end it now; or end it only if its lease is over or the node has rebooted",
    )
    action = parser.parse_args().action
    if os.geteuid():
        sys.exit("Run this as root.")
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        sys.exit(_run(action))
    except Refusal as refusal:
        sys.exit(str(refusal))


def _run(action: str) -> int:
    book = ledger.read()
    if action == "status":
        print(json.dumps(book and book.summary(), indent=1))
        return 0
    by = undo.overdue() if action == "tick" else "the node's owner"
    if book is None or by is None:
        return 0
    outcome = undo.undo(only_loan=book.loan["id"], by=by)
    if outcome.loan is None:  # A teardown held the lock, and finished.
        return 0
    print(f"Loan {outcome.loan} {'was' if outcome.released else 'is not yet'} given back by {by}.")
    for finding in outcome.findings:
        print(finding, file=sys.stderr)
    if any(finding.id != RESIDUE for finding in outcome.findings):
        return 1
    return 3 if outcome.findings else 0
