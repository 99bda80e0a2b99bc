"""One invocation's dealings with one inventory."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sublet import console, lab
from sublet.loan import failure, lease
from sublet.loan.steps import STEPS
from sublet.playing import passwords, results, runner
from sublet_node.findings import Refusal, refusal
from sublet_node.records import Loan

if TYPE_CHECKING:  # Status and teardown need no pydantic, which is slow to import.
    from sublet.launch.fleet import Fleet
    from sublet.trial import Trial

CARRIES_ON = (
    "A copy that has begun carries on without this command. A rerun resumes it; invoke checkpoint.stop ends it."
)
PRUNING = (
    "Warning: `docker container prune` and `docker system prune`, also under Podman, delete stopped containers.\n"
    "Ask the owners to run neither during the loan. If one does, teardown prints how to make each container again."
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

    def run_steps(self, names: Sequence[str], check: bool, **variables: Any) -> runner.Run:
        """Shows each step's outcome and time as it ends. After a failure, `step` is the one that failed."""
        remaining, started, outcome = list(names), time.monotonic(), "interrupted"

        def end_step(outcome: str) -> None:
            nonlocal started
            self.step = remaining.pop(0)
            console.timed(f"{list(STEPS).index(self.step) + 1:>2}/{len(STEPS)}", self.step, outcome, started)
            started = time.monotonic()

        def passed(changed: bool) -> None:
            end_step(("would change" if check else "changed") if changed else "ok")

        try:
            with console.progress(lambda: remaining[0] if remaining else "") as listener:
                run = runner.play(names, self.inventory, replace(listener, finished=passed), check, **variables)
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
        self, fleet: "Fleet", trial: "Trial", steps: Sequence[str], yes: bool, later: Sequence["Trial"] = ()
    ) -> None:
        """Outside the lab, nobody's service is stopped without being shown first. The `later` trials follow unasked."""
        if self.on_lab:
            return
        from sublet.launch import launches

        placed = [launches.placements(each, fleet) for each in (trial, *later)]
        stopping: dict[str, list[str]] = {}
        has_containers = False
        for node in fleet:
            for resident in (
                node.host["residents"] if any(each[node.name].residents_in_the_way for each in placed) else []
            ):
                is_stopped = "quiet" in steps or ("ray" in steps and resident["ray"])
                if is_stopped and resident["name"] not in _down(node.facts.get("loan")):
                    stopping.setdefault(node.name, []).append(resident["name"])
                    has_containers |= bool(resident.get("container") or resident.get("compose"))
        if not stopping:
            return
        console.say("These residents, and any unit that requires one, will be stopped if they are running:")
        for name, residents in stopping.items():
            console.say(f"  {name}: {', '.join(residents)}")
        if has_containers:
            console.say(PRUNING)
        if not yes:
            console.confirm("Stop them?")


def _down(loan: Loan | None) -> set[str]:
    """The residents that the loan has stopped, or found stopped when it stopped the others."""
    if not loan:
        return set()
    found = loan["baseline"].get("residents", []) if "quiet" in loan["steps"] else []
    paused = {each["resident"] for each in loan["pauses"] if each["status"] == "open"}
    return paused | {each["name"] for each in found if each.get("state") == "stopped"}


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
