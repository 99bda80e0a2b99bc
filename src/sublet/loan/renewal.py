"""Keeps a live bringup's hold on the nodes: its claim on the head, and each node's deadline."""

import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sublet import console
from sublet.launch import context
from sublet.launch.fleet import Fleet
from sublet.playing import runner
from sublet_node.lease.lease import SHORTEST_RENEWAL

LONGEST_PAUSE = 60
# So that a deadline outlasts three renewals that fail.
RENEWALS_AHEAD = 4


def claim(fleet: Fleet, trial: str, fuse: bool) -> dict[str, Any]:
    """The `bringup` variable, by which roles know that someone is renewing."""
    earlier = fleet.head and fleet.head.facts["claim"]
    has_died = earlier and earlier["operator"] == context.operator() and not _is_alive(earlier["pid"])
    return {
        "id": secrets.token_hex(8),
        "operator": context.operator(),
        "pid": os.getpid(),
        "trial": trial,
        "fuse": fuse,
        "replaces": earlier["id"] if earlier and has_died else None,
    }


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def pause_between(fleet: Fleet, lease_seconds: int | None) -> float:
    ahead = [node.host["fuse"] for node in fleet] + ([max(lease_seconds, SHORTEST_RENEWAL)] if lease_seconds else [])
    return float(min(LONGEST_PAUSE, min(ahead) / RENEWALS_AHEAD))


@contextmanager
def renewing(inventory: Path, loan: str, bringup: dict[str, Any], pause: float) -> Iterator[None]:
    over = threading.Event()

    def keep_renewing() -> None:
        with suppress(KeyboardInterrupt):  # which is how a cancelled play ends
            while not over.wait(pause):
                variables = {"loan": loan, "bringup": bringup, "state": "renewed"}
                try:
                    run = runner.play(["renew"], inventory, runner.Listener(), False, over.is_set, **variables)
                except Exception as error:  # The next one may still be in time.
                    console.say(f"      The deadlines were not renewed: {error}")
                    continue
                for finding in run.findings:
                    console.say(f"      {finding.node}: its deadline was not renewed: {finding.message}")

    thread = threading.Thread(target=keep_renewing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def drop_claim(inventory: Path, loan: str, bringup: dict[str, Any]) -> None:
    """After a failure; a bringup that succeeds drops it in its last step. If this fails, the claim lapses by itself."""
    runner.play(["renew"], inventory, runner.Listener(), loan=loan, bringup=bringup, state="dropped")
