"""Brings a sweep's variant into service: by restarting the server, or by switching the loan to another whole trial."""

from collections.abc import Callable

from sublet import console
from sublet.loan.steps import PREPARE, STEPS
from sublet.playing.session import Session
from sublet.sweep.file import BASELINE
from sublet.sweep.record import Record
from sublet_node.findings import Refusal
from sublet_node.records import Json

# What no variant causes, and what would fail the next one too.
ENDS_THE_SWEEP = {"unreachable", "loan-held", "step-missing", "bad-inventory", "disk-space", "gpu-busy"}


def prepare(session: Session, record: Record, every: bool) -> None:
    """Fills the stores for the other trials; with `every`, also has the engine judge each variant of this one."""
    for variant in record.variants:
        if variant["outcome"] == "untried" and (every or record.other_trial(variant)):
            console.say(f"{variant['name']}: preparing it")
            try:
                session.run_steps(PREPARE, False, trial=str(record.trial_file(variant["name"])), preparing=True)
            except Refusal as failure:
                if variant["name"] == BASELINE or any(
                    e.id in ("unreachable", "bad-inventory") for e in failure.findings
                ):
                    raise
                fail(variant, failure)


def fail(variant: Json, failure: Refusal) -> None:
    first = failure.findings[0]
    variant.update(outcome="failed", reason=f"{first.message} [{first.id}]")
    console.say(f"{variant['name']}: failed: {variant['reason']}")


class Stage:
    """Knows which variant serves, and for which trial the steps before `serve` have run."""

    def __init__(self, session: Session, record: Record, loan: str, claim: Json) -> None:
        self.session, self.record, self.variables = session, record, {"loan": loan, "bringup": claim}
        self.serving: str | None = None
        self.set_up_for: str | None = BASELINE
        self.last_failed = False

    def serve(self, variant: Json, cancelled: Callable[[], bool]) -> None:
        """The serve step checks the answers. A variant that failed may have taken Ray with it."""
        name, self.serving = variant["name"], None
        file, wanted = str(self.record.trial_file(name)), name if self.record.other_trial(variant) else BASELINE
        try:
            if wanted != self.set_up_for:
                self.set_up_for = None
                own = self.record.state["trial_file"] if wanted == BASELINE else file
                self._play(list(STEPS)[: list(STEPS).index("smoke")], own, cancelled)
                self.set_up_for, self.last_failed = wanted, False
            self._play(
                [*["ray"] * self.last_failed, "serve", "claim"], file, cancelled
            )  # The serve step drops the claim.
        except Refusal:
            self.last_failed = True
            raise
        self.serving, self.last_failed = name, False

    def _play(self, playbooks: list[str], trial: str, cancelled: Callable[[], bool]) -> None:
        self.session.play("claim", *playbooks, trial=trial, cancelled=cancelled, **self.variables).checked()
