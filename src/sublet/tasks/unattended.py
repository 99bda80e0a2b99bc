"""Loans that run with nobody there."""

import shlex
import sys
from pathlib import Path

from invoke import Context

from sublet.tasks.base import Text, command
from sublet_node.findings import Refusal, refusal

_COMMAND = "A shell line, run here with OPENAI_BASE_URL, OPENAI_API_KEY and SUBLET_MODEL set."
_HOURS = {
    "at": "When each loan begins, by this machine's time, such as 22:00.",
    "until": "When it ends at the latest, such as 06:00.",
    "days": "The days on which one begins, such as Mon..Fri. Default: every day.",
    "command": f"{_COMMAND} The nodes are given back when it ends. Default: serve until the end.",
}


def _checked(line: str) -> str:
    if not line.strip():
        raise refusal("bad-argument", "There is nothing to run", "Give a --command.")
    return line


@command(command=_COMMAND)
def run(
    _: Context, command: str, inventory: Text = None, trial: Text = None, lease: Text = None, yes: bool = False
) -> None:
    """Borrow, serve, run a command against the server, and give back however it ends. Exits as the command did."""
    from sublet.loan import running
    from sublet.playing.session import Session, checked_trial

    line, path, session = _checked(command), checked_trial(trial, lease), Session(inventory)
    session.start_lab()
    sys.exit(running.run(session, path, lease or "", yes, line))


@command(**_HOURS, out="The folder to write to. Default: the site's schedules/.")
def schedule(
    _: Context,
    at: str,
    until: str,
    inventory: Text = None,
    trial: Text = None,
    command: Text = None,
    days: Text = None,
    out: Text = None,
    json: bool = False,
) -> None:
    """Write a systemd timer that borrows the nodes every night, and say how to enable it. Touches no node."""
    from sublet import console, paths
    from sublet.launch import context
    from sublet.playing.session import Session, checked_trial, fleet_of
    from sublet.site import schedule as schedules

    hours, path, session = schedules.Hours.of(at, until, days), checked_trial(trial), Session(inventory)
    chosen = context.choose_trial(path, fleet_of(session.play("inventory").checked()))
    flags = [f"--inventory={session.inventory}", f"--trial={checked_trial(str(chosen))}"]
    flags += [] if command is None else [f"--command={_checked(command)}"]
    folder = Path(out).expanduser().absolute() if out else paths.site() / "schedules"
    *_, service, timer = written = schedules.write(folder, chosen.stem, hours, flags)
    lines = [
        *(f"Wrote {each}" for each in written),
        f"Once enabled, it stops the residents at {hours.at:%H:%M} without asking, until {hours.until:%H:%M}.",
        "It needs SSH and sudo with no prompt. To enable it:",
        f"  systemctl --user link {shlex.quote(str(service))}",
        f"  systemctl --user enable --now {shlex.quote(str(timer))}",
        "  loginctl enable-linger",
    ]
    console.show({"written": list(map(str, written)), "findings": []}, lines, json)


@command(**_HOURS, trial="A trial's name or path.")
def night(
    _: Context, at: str, until: str, trial: str, inventory: Text = None, command: Text = None, days: Text = None
) -> None:
    """One night of a schedule, as its timer runs it. A night that is late or refused is skipped, and noted."""
    from datetime import datetime

    from sublet import console
    from sublet.loan import bringup, running
    from sublet.playing.session import Session, checked_trial
    from sublet.site import schedule as schedules

    hours, now = schedules.Hours.of(at, until, days), datetime.now()
    start, end = hours.night(now)
    try:
        if late := hours.why_not(now):
            raise refusal("night-skipped", late, "Nothing. It is tried again the next night.")
        path, session, lease = checked_trial(trial), Session(inventory), end.astimezone().isoformat()
        if loan := session.inspect().loan:  # Joining it would keep its lease, and not the night's.
            message = f"{loan['operator']} holds the nodes for trial {loan['trial']}"
            raise refusal("night-skipped", message, "Nothing. It is tried again the next night.")
        if command is not None:
            sys.exit(running.run(session, path, lease, True, command))
        served = bringup.bring_up(session, bringup.Bringup(path, lease, False, True, False, False))
        console.say(f"It serves {served['endpoint']['model']}, and the nodes then give themselves back.")
    except Refusal as refused:
        schedules.note_skipped(start, Path(trial).stem, refused.findings[0].message)
        raise
