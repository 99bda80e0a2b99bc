"""One invocation's dealings with one inventory."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sublet import console, lab
from sublet.loan import failure, lease
from sublet.loan.steps import STEPS
from sublet.playing import passwords, results, runner
from sublet_node.findings import Refusal, refusal

if TYPE_CHECKING:  # Status and teardown need no pydantic, which is slow to import.
    from sublet.launch.fleet import Fleet
    from sublet.trial import Trial

CARRIES_ON = (
    "A copy that has begun carries on without this command. A rerun resumes it; invoke checkpoint.stop ends it."
)


class Session:
    def __init__(self, inventory: str | None) -> None:
        self.inventory = runner.find_inventory(inventory)
        self.step = ""
        self.on_lab = self.inventory.is_relative_to(lab.inventory())
        self.unnamed = runner.is_unnamed(inventory)
        which = " (the lab, since none was named)" if self.unnamed else " (the lab)" if self.on_lab else ""
        console.say(f"Inventory: {self.inventory}{which}")
        passwords.ask(runner.configuration())

    @property
    def lab_is_down(self) -> bool:
        """Refuses if nobody asked for the lab: that it is down says nothing of the machines that were meant."""
        down = self.on_lab and not lab.is_up()
        if down and self.unnamed:
            message = f"No inventory was named, and {Path.cwd()} is in no site, so no machine was asked"
            fix = "Run this in your site's folder, pass --inventory, or set ANSIBLE_INVENTORY."
            raise refusal("bad-inventory", message, f"{fix} For the lab, run invoke lab.up.")
        return down

    def start_lab(self) -> None:
        if self.on_lab and not lab.is_up():
            lab.up(console.say)

    def play(self, playbook: str, *more: str, **variables: Any) -> runner.Run:
        if playbook != "inventory" and self.lab_is_down:
            raise refusal("lab-unavailable", "The lab is down", "Run invoke lab.up, or invoke trial.bringup.")
        names, passed = [playbook, *more], list[bool]()
        with console.progress(lambda: names[min(len(passed), len(more))]) as listener:
            return runner.play(names, self.inventory, replace(listener, finished=passed.append), **variables)

    def inspect(self) -> "Fleet":
        return fleet_of(self.play("inspect").checked())

    def run_steps(self, names: Sequence[str], check: bool, empty: Collection[str] = (), **variables: Any) -> runner.Run:
        """Shows each step's outcome and time as it ends. After a failure, `step` is the one that failed.

        The `empty` ones, none of which is the first, are known to have nothing to do, and are only shown.
        """
        remaining, started, outcome = list(names), time.monotonic(), "interrupted"

        def end_step(outcome: str) -> None:
            nonlocal started
            self.step = remaining.pop(0)
            console.timed(f"{list(STEPS).index(self.step) + 1:>2}/{len(STEPS)}", self.step, outcome, started)
            started = time.monotonic()

        def passed(changed: bool) -> None:
            end_step(("would change" if check else "changed") if changed else "ok")
            while remaining and remaining[0] in empty:
                end_step("ok")

        played = [name for name in names if name not in empty]
        try:
            with console.progress(lambda: remaining[0] if remaining else "") as listener:
                run = runner.play(played, self.inventory, replace(listener, finished=passed), check, **variables)
            outcome = "FAILED"
        except Refusal:
            outcome = "FAILED"
            raise
        finally:
            if remaining:
                end_step(outcome)
            if (self.step, outcome) == ("stage", "interrupted"):
                console.advise(CARRIES_ON)
        if not check:
            failure.note(run, names, self.step)
        return run.checked()

    def ask_consent(
        self,
        fleet: "Fleet",
        trial: "Trial",
        steps: Sequence[str],
        yes: bool,
        later: Sequence["Trial"] = (),
        term: str = "",
    ) -> None:
        """Outside the lab, nobody's service is stopped without being shown first. The `later` trials follow unasked."""
        from sublet.loan import consent

        consent.ask(self, fleet, [trial, *later], steps, yes, term)


def fleet_of(run: runner.Run) -> "Fleet":
    from sublet.launch.fleet import Fleet, Node

    facts = results.facts(run)
    return Fleet({name: Node(name, host, facts.get(name, {})) for name, host in results.hosts(run).items()})


def checked_trial(given: str | None, term: str | None = None) -> str:
    """Bad input is refused before a node is touched, or the lab started."""
    if term is not None:
        lease.seconds_left(term)
    if given is None:
        return ""
    from sublet import trial as trials

    path = trials.find(given)
    trials.load(path)
    return str(path)
