"""Runs a sweep: serves and measures each variant that there is time for, then serves the trial itself again."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

from sublet import console, paths
from sublet.launch import context
from sublet.loan.hold import hold
from sublet.loan.steps import STEPS
from sublet.measure import bench, runs
from sublet.plan import gather
from sublet.playing import results
from sublet.playing.session import Session
from sublet.sweep import file
from sublet.sweep.file import BASELINE
from sublet.sweep.record import Record
from sublet_node import durations
from sublet_node.findings import Finding, Refusal, refusal
from sublet_node.records import Json

# What no variant causes, and what would fail the next one too.
_ENDS_THE_SWEEP = {"unreachable", "loan-held", "step-missing", "bad-inventory", "disk-space", "gpu-busy"}
# A variant may take this much longer than the slowest so far.
ALLOWANCE = 1.25


@dataclass(frozen=True)
class Wanted:
    sweep: str | None
    trial: str
    retry: bool
    resume: Path | None
    yes: bool = False
    json: bool = False


def _planned(session: Session, wanted: Wanted, trial: str, probe: bool) -> Record:
    planner, fleet = gather.with_fleet(session, trial, probe)
    path = context.choose_trial(trial, fleet)
    return Record(file.find(wanted.sweep or path.stem), path.stem, planner, fleet, str(path))


def preview(session: Session, wanted: Wanted) -> tuple[Json, list[Finding]]:
    session.start_lab()
    return _planned(session, wanted, wanted.trial, probe=False).state, []


def run(session: Session, wanted: Wanted) -> tuple[Json, list[Finding]]:
    fleet = session.inspect()
    if not (loan := fleet.loan) or not fleet.head:
        raise refusal("step-missing", "A sweep needs an open loan", "Run invoke trial.bringup, or pass --check.")
    trial = context.choose_trial(wanted.trial, fleet)
    record = _planned(session, wanted, str(trial), probe=True)
    record.take_up(paths.runs() / loan["id"], wanted.resume, wanted.retry)

    # It holds the nodes as a bringup does, so that they come back soon after an operator is lost.
    steps = list(STEPS) if fleet.switches_to(trial, context.operator()) else []
    with hold(session, str(trial), steps=steps, yes=wanted.yes, json=wanted.json, fleet=fleet) as held:
        if steps:
            session.run_steps(steps, False, **held.variables)
        sweeper = Sweeper(session, record, loan["id"], held.variables["bringup"])
        try:
            findings = sweeper.sweep()
        except Refusal as failure:
            findings = failure.findings
        finally:
            if sweeper.serving != BASELINE:
                console.advise(
                    "The trial itself may not be serving. Run this again to resume, or invoke trial.bringup; "
                    "if nothing serves, the nodes give themselves back when the fuse has burnt."
                )
    return record.state, findings


class Sweeper:
    def __init__(self, session: Session, record: Record, loan: str, claim: Json) -> None:
        self.session, self.record, self.loan, self.claim = session, record, loan, claim
        self.serving: str | None = None
        self.last_failed = False

    def sweep(self) -> list[Finding]:
        baseline, tried = self.record.variants[0], False
        for variant in self.record.variants:
            if variant["outcome"] != "untried":
                console.say(f"{variant['name']}: {variant['outcome']}" + " earlier" * (variant["outcome"] != "skipped"))
                continue
            usual = ALLOWANCE * max(each["seconds"] or 0 for each in self.record.variants)
            # The last start is for the trial itself.
            spare = self._seconds_left() - durations.seconds(self.record.sweep.margin) - usual
            if spare <= usual or not self._try(variant, time.monotonic() + spare):
                break
            tried = tried or variant is not baseline
        if self.serving != BASELINE:
            console.say(f"{BASELINE}: serving it again")
            self._serve(baseline, math.inf)
            if tried:  # Two starts apart, its passes show how much the machines drift.
                self._measure(baseline, "again", math.inf)
                self.record.save()
        if not (left := [each["name"] for each in self.record.variants if each["outcome"] == "untried"]):
            return []
        fix = f"Run invoke trial.extend, then this again; or in a later loan, pass --resume {self.loan}."
        return [Finding("sweep-unfinished", f"The lease left no time for {', '.join(left)}", fix)]

    def _seconds_left(self) -> float:
        """Until the first node's lease ends, each by its own clock."""
        done, left = self.session.play("clocks").checked(), math.inf
        for node, facts in results.facts(done).items():
            if (loan := facts["loan"] or {}).get("id") != self.loan or loan.get("ending"):
                raise refusal("step-missing", "The loan has ended", f"In a new one, pass --resume {self.loan}.", node)
            if ends := loan.get("ends", loan["deadline"]):
                clock = results.clocks(done)[node] or {"ahead": 0}
                left = min(left, ends - clock["ahead"] - time.time())
        return left

    def _try(self, variant: Json, deadline: float) -> bool:
        """False if it was cut short for the lease."""
        console.say(f"{variant['name']}: serving it")
        started = time.monotonic()
        try:
            self._serve(variant, deadline)
            waited = time.monotonic() - started
            # The baseline may have been running already, and its start still counts.
            start = self._measure(variant, "", deadline).launch.get("seconds_since_start", 0)
            variant["seconds"] = round(time.monotonic() - started + max(0, start - waited))
        except KeyboardInterrupt:
            if time.monotonic() < deadline:
                raise
            variant["reason"] = "It was cut short, to keep the lease's margin"
            self.record.save()
            return False
        except Refusal as failure:
            own_doing = {"gpu-busy"} if self.record.share_flag in variant["changes"] else set()
            if any(each.id in _ENDS_THE_SWEEP - own_doing for each in failure.findings):
                raise
            first = failure.findings[0]
            variant.update(outcome="failed", reason=f"{first.message} [{first.id}]")
            self.serving, self.last_failed = None, True
            console.say(f"{variant['name']}: failed: {variant['reason']}")
        self.record.save()
        return True

    def _serve(self, variant: Json, deadline: float) -> None:
        """The serve step checks the known answer. A variant that failed may have taken Ray with it."""
        self.serving = None
        self.session.play(
            "claim",
            *["ray"] * self.last_failed,
            "serve",
            "claim",  # which the serve step drops
            trial=str(self.record.trial_file(variant["name"])),
            loan=self.loan,
            bringup=self.claim,
            cancelled=lambda: time.monotonic() > deadline,
        ).checked()
        self.serving, self.last_failed = variant["name"], False

    def _measure(self, variant: Json, suffix: str, deadline: float) -> runs.Measurement:
        label = f"{self.record.state['sweep']} sweep: {variant['name']} {suffix}".strip()
        found = bench.run(self.session, self.record.sweep.bench, label, lambda: time.monotonic() > deadline)
        self.record.add(variant, found)
        return found
