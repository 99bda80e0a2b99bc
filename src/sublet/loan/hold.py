"""A command's hold on the nodes: consent, the claim on the head, renewal of the deadlines, and rollback."""

import shlex
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sublet import console
from sublet import trial as trials
from sublet.launch import context
from sublet.launch.fleet import Fleet
from sublet.loan import lease as leases
from sublet.loan import renewal, teardown
from sublet.loan.steps import PREPARE, STEPS
from sublet.playing import runner
from sublet.playing.session import Session
from sublet_node import system
from sublet_node.findings import Finding, Refusal
from sublet_node.records import Loan

KEEPS_ITS_LEASE = "The loan that is open keeps its lease; invoke trial.extend changes it."


@dataclass
class Hold:
    session: Session
    steps: Sequence[str]
    check: bool
    variables: dict[str, Any]  # for any playbook that is run under this hold
    own_loan: str | None  # the loan that this command opens, if none was open
    is_claimed: bool = False
    empty: Sequence[str] = ()  # steps with nothing to do

    def run(self, **more: Any) -> runner.Run:
        more |= {"serve_follows": True} if {"quiet", "serve"} <= set(self.steps) else {}
        run = self.session.run_steps(self.steps, self.check, empty=self.empty, **self.variables, **more)
        # That step drops the claim, unless a command is to follow.
        self.is_claimed &= "serve" not in self.steps or bool(self.variables.get("bringup", {}).get("attended"))
        return run

    def give_back(self) -> list[Finding]:
        """Ends the loan that this command opened, and no other."""
        return self.end()[1] if self.own_loan else []

    def end(self) -> tuple[dict[str, Any], list[Finding]]:
        """The teardown's outcome, and its findings."""
        assert self.own_loan
        for number in runner.STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        console.say("Giving the nodes back. This cannot be interrupted.")
        outcome, findings = teardown.tear_down(self.session, self.own_loan)
        for line in teardown.describe(outcome):
            console.say(line)
        console.report(findings)
        return outcome, findings


@contextmanager
def hold(
    session: Session,
    trial: str,
    lease: str = "",
    *,
    steps: Sequence[str] = tuple(STEPS),
    yes: bool = False,
    check: bool = False,
    keep: bool = False,
    json: bool = False,
    renew: bool = True,
    fleet: Fleet | None = None,
    attended: bool = False,
) -> Iterator[Hold]:
    """Asks before `steps` stop a resident, and renews the deadlines for as long as the block runs.

    If the block fails after step 3, the loan that it opened is given back, unless it is to `keep`.
    A single step does not `renew`: it claims nothing, relies on the full lease, and leaves a failure as it is.
    A loan that is opened `attended` keeps its fuse after the server answers, so it ends if this command dies.
    """
    fleet = fleet or session.inspect()
    path = context.choose_trial(trial, fleet)
    loaded, loan = trials.load(path), fleet.loan
    if lease and loan:
        console.advise(KEEPS_ITS_LEASE)
    # The id is chosen here, so that a rollback can end this loan and no other.
    loan_id = loan["id"] if loan else context.new_loan_id(path.stem)
    term = leases.pinned(lease or loaded.lease)
    held = Hold(session, steps, check, {"trial": str(path), "loan": loan_id, "lease": term}, None if loan else loan_id)
    held.empty = ["smoke"] if loaded.smoke is None and "smoke" in steps[1:] else []  # The residents are down by then.
    seconds = leases.seconds_left(term) if renew and not loan else (loan or {}).get("lease")
    if not check:
        session.ask_consent(fleet, loaded, steps, yes, term=term)
    if check or not renew:
        yield held
        return

    earlier = loan if fleet.switches_to(path, context.operator()) else None
    claim = held.variables["bringup"] = renewal.claim(fleet, path.stem, fuse=not keep)
    claim |= {"attended": True} if attended and not loan else {}
    held.is_claimed = True
    try:
        with renewal.renewing(session.inventory, loan_id, claim, renewal.pause_between(fleet, seconds)):
            yield held
    except BaseException as failure:
        if session.step in PREPARE:
            if earlier:
                console.advise(f"Nothing was stopped, and the loan is still for trial {earlier['trial']}.")
            raise
        findings = failure.findings if isinstance(failure, Refusal) else []
        console.report(findings)
        if held.own_loan and not keep:
            findings = findings + held.give_back()
        else:
            _say_what_stays(fleet, loan_id, keep, earlier)
        console.show({"findings": [each.to_json() for each in findings]}, [], json)
        if isinstance(failure, Refusal):
            raise SystemExit(1) from failure
        raise
    finally:
        if held.is_claimed:
            renewal.drop_claim(session.inventory, loan_id, claim)


def _say_what_stays(fleet: Fleet, loan: str, keep: bool, earlier: Loan | None) -> None:
    why = "--keep was passed" if keep else "this command did not open it"
    console.advise(f"Loan {loan} stays open, because {why}. End it with invoke trial.teardown.")
    if earlier:
        back = f"invoke trial.bringup --trial {shlex.quote(earlier['trial_file'])}"
        console.advise(f"The residents are left down. To go back to trial {earlier['trial']}, run {back}")
    if not keep:
        by = system.clock(time.time() + min(node.host["fuse"] for node in fleet))
        console.advise(
            f"If nothing is serving, the nodes will give themselves back by {by}. "
            "To keep them, run this again, or invoke trial.extend."
        )
