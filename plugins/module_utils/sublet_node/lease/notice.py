"""What anyone on the node can see of its loan: a few lines at login, and a command on the PATH that prints them."""

from __future__ import annotations

import os
import textwrap
from contextlib import suppress
from typing import TYPE_CHECKING

from .. import files, layout, system
from ..records import Entry, Loan

if TYPE_CHECKING:
    from ..ledger.ledger import Ledger

NOT_LENT = "This machine is not lent to anyone.\n"


def entries() -> list[Entry]:
    """They last as long as the node's command."""
    folder = os.path.dirname(layout.NOTICE)
    made = [] if os.path.isdir(folder) else [Entry(kind="path", phase="release", name=folder, if_empty=True)]
    return [*made, *(Entry(kind="path", phase="release", name=path) for path in (layout.NOTICE, layout.ON_PATH))]


def text(loan: Loan) -> str:
    """From a ledger's summary. The deadline may be nearer while a bringup renews it, but the owner plans by the end."""
    ends = loan.get("ends", loan.get("deadline"))
    until = f"until {'about ' * bool(loan.get('floating'))}{system.clock(ends)}" if ends else "with no end set"
    paused = dict.fromkeys(each["resident"] for each in loan["pauses"] if each["status"] == "open")
    lines = [
        f"This machine is lent to {loan['operator']}, for the model trial {loan['trial']}.",
        f"It is being {loan['ending']}." if loan.get("ending") else f"It is lent {until}.",
        f"Paused meanwhile: {', '.join(paused)}." if paused else "Nothing is paused.",
        f"To take it back now: sudo {_command()} give-back",
    ]
    printable = ("".join(each if each.isprintable() else " " for each in line) for line in lines)
    wrapper = textwrap.TextWrapper(100, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
    return "".join(f"{wrapper.fill(line)}\n" for line in printable)


def _command() -> str:
    """By its whole path, since sudo may not search that folder."""
    return layout.ON_PATH if os.path.exists(layout.ON_PATH) else layout.COMMAND


def post(book: Ledger, loan: Loan) -> None:
    """Under the lock. A full disk or a read-only /usr costs the notice, and not the loan."""
    recorded = {each["name"] for each in book.pending()}
    command = f'#!/bin/sh\nexec /bin/sh {layout.COMMAND} "$@"\n'
    for path, said, mode in ((layout.ON_PATH, command, 0o755), (layout.NOTICE, text(loan), 0o644)):
        with suppress(OSError):
            if (real := files.resolved(path)) in recorded and files.content(real) != os.fsencode(said):
                if path == layout.NOTICE and not os.path.isdir(folder := os.path.dirname(real)):
                    os.makedirs(folder)
                    os.chmod(folder, 0o755)
                files.replace(real, os.fsencode(said), mode)


def posted() -> str:
    if said := files.content(layout.NOTICE):
        return os.fsdecode(said)
    is_lent = os.path.exists(layout.COMMAND)
    return "This machine may be lent. To see more, run this with sudo.\n" if is_lent else NOT_LENT
