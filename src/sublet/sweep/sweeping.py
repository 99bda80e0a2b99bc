"""Runs a sweep: serves and measures each variant that there is time for, then serves the trial itself again."""

import math
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sublet import console, paths
from sublet.launch import context
from sublet.launch.fleet import Fleet
from sublet.loan.hold import hold
from sublet.loan.steps import STEPS
from sublet.measure import bench, runs
from sublet.plan import gather
from sublet.playing import results
from sublet.playing.session import Session
from sublet.quality import checking
from sublet.quality.settings import Settings
from sublet.sweep import file, stacks
from sublet.sweep.file import BASELINE
from sublet.sweep.record import Record
from sublet.trial import Trial
from sublet_node import durations
from sublet_node.findings import Finding, Refusal, refusal
from sublet_node.records import Json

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
    others = cache(lambda other: gather.from_nodes(session, other, probe))
    return Record(file.find(wanted.sweep or path.stem), path.stem, planner, fleet, str(path), others)


def preview(session: Session, wanted: Wanted) -> tuple[Json, list[Finding]]:
    session.start_lab()
    return _planned(session, wanted, wanted.trial, probe=False).state, []


def prepare(session: Session, wanted: Wanted) -> tuple[Json, list[Finding]]:
    session.start_lab()
    _prepare(session, record := _planned(session, wanted, wanted.trial, probe=True))
    return record.state, []


def _prepare(session: Session, record: Record) -> None:
    """Before there is a loan, and so a run directory."""
    with tempfile.TemporaryDirectory(prefix="sublet-") as scratch:
        record.folder = Path(scratch, "run/sweeps/variants")
        stacks.prepare(session, record, every=True)


def _compares_trials(wanted: Wanted, fleet: Fleet) -> bool:
    """Such a sweep opens the loan itself, so that it can prepare them all first."""
    try:
        path = file.find(wanted.sweep or context.choose_trial(wanted.trial, fleet).stem)
    except Refusal:
        return False
    return any(each.trial for each in file.load(path).variants.values())


def run(session: Session, wanted: Wanted) -> tuple[Json, list[Finding]]:
    fleet = session.inspect()
    if not fleet.head or not (fleet.loan or _compares_trials(wanted, fleet)):
        raise refusal("step-missing", "A sweep needs an open loan", "Run invoke trial.bringup, or pass --check.")
    trial = context.choose_trial(wanted.trial, fleet)
    record = _planned(session, wanted, str(trial), probe=True)
    others = [name for name, variant in record.sweep.variants.items() if variant.trial]
    if fleet.loan:
        record.take_up(paths.runs() / fleet.loan["id"], wanted.resume, wanted.retry)

    # It holds the nodes as a bringup does, so that they come back soon after an operator is lost.
    steps = list(STEPS) if not fleet.loan or fleet.switches_to(trial, context.operator()) else []
    if others:  # They may need nodes that this trial leaves alone.
        every = [Trial.model_validate(record.trials[name]) for name in (BASELINE, *others)]
        session.ask_consent(fleet, every[0], list(STEPS), wanted.yes, every[1:])
        if fleet.loan:
            stacks.prepare(session, record, every=False)
        else:
            _prepare(session, record)
    with hold(session, str(trial), steps=steps, yes=wanted.yes or bool(others), json=wanted.json, fleet=fleet) as held:
        if steps:
            session.run_steps(steps, False, **held.variables)
        if not fleet.loan:
            record.take_up(paths.runs() / held.variables["loan"], wanted.resume, wanted.retry)
        sweeper = Sweeper(session, record, held.variables["loan"], held.variables["bringup"])
        try:
            findings = sweeper.sweep()
        except Refusal as failure:
            findings = failure.findings
        finally:
            if sweeper.stage.serving != BASELINE:
                console.advise(
                    "The trial itself may not be serving. Run this again to resume, or invoke trial.bringup; "
                    "if nothing serves, the nodes will give themselves back after sublet_fuse."
                )
    return record.state, findings


class Sweeper:
    def __init__(self, session: Session, record: Record, loan: str, claim: Json) -> None:
        self.session, self.record, self.loan = session, record, loan
        self.stage = stacks.Stage(session, record, loan, claim)

    def sweep(self) -> list[Finding]:
        baseline, tried = self.record.variants[0], False
        for variant in self.record.variants:
            if variant["outcome"] != "untried":
                if variant is baseline and self._lacks_a_reference():
                    self.stage.serve(baseline, bool)
                    self._judge(baseline, math.inf)
                console.say(f"{variant['name']}: {variant['outcome']}" + " earlier" * (variant["outcome"] != "skipped"))
                continue
            usual = ALLOWANCE * max(each["seconds"] or 0 for each in self.record.variants)
            # The last start is for the trial itself.
            spare = self._seconds_left() - durations.seconds(self.record.sweep.margin) - usual
            if spare <= usual or not self._try(variant, time.monotonic() + spare):
                break
            tried = tried or variant is not baseline
        if self.stage.serving != BASELINE:
            console.say(f"{BASELINE}: serving it again")
            self.stage.serve(baseline, bool)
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
            self.stage.serve(variant, lambda: time.monotonic() > deadline)
            waited = time.monotonic() - started
            # The baseline may have been running already, and its start still counts.
            start = self._measure(variant, "", deadline).launch.get("seconds_since_start", 0)
            self._judge(variant, deadline)
            variant["seconds"] = round(time.monotonic() - started + max(0, start - waited))
        except KeyboardInterrupt:
            if time.monotonic() < deadline:
                raise
            variant.update(outcome="untried", passes=[], reason="It was cut short, to keep the lease's margin")
            self.record.save()
            return False
        except Refusal as failure:
            own_doing = {"gpu-busy"} if self.record.share_flag in variant["changes"] else set()
            if any(each.id in stacks.ENDS_THE_SWEEP - own_doing for each in failure.findings):
                raise
            stacks.fail(variant, failure)
            self.stage.serving, self.stage.last_failed = None, True
        self.record.save()
        return True

    def _lacks_a_reference(self) -> bool:
        """As when a sweep that had no quality check is resumed."""
        baseline, *others = self.record.variants
        is_wanted = self.record.sweep.quality and any(each["outcome"] == "untried" for each in others)
        return bool(is_wanted and baseline["outcome"] == "measured" and "quality" not in baseline)

    def _judge(self, variant: Json, deadline: float) -> None:
        """If the baseline's probabilities cannot be read, the variants are ranked by speed alone."""
        settings, reference = self.record.sweep.quality, self.record.reference()
        if not settings or not (reference or variant["name"] == BASELINE):
            return
        wanted = (
            Path(str(reference)) if variant["name"] != BASELINE else Settings(**settings.model_dump(exclude={"accept"}))
        )
        label = f"{self.record.state['sweep']} sweep: {variant['name']}"
        try:
            variant["quality"] = checking.run(self.session, wanted, label, lambda: time.monotonic() > deadline)
        except Refusal as failure:
            if failure.findings[0].id not in ("quality-unknown", "tokenizer-differs"):
                raise
            variant["quality"] = {"unknown": failure.findings[0].message}

    def _measure(self, variant: Json, suffix: str, deadline: float) -> runs.Measurement:
        label = f"{self.record.state['sweep']} sweep: {variant['name']} {suffix}".strip()
        found = bench.run(self.session, self.record.sweep.bench, label, lambda: time.monotonic() > deadline)
        self.record.add(variant, found)
        return found
