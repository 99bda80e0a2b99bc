"""What the controller reads of a run's results: `results.facts(run)` gives each node's facts, and so on."""

from dataclasses import dataclass
from typing import Generic, TypedDict, TypeVar

from sublet.playing.runner import Run
from sublet_node.records import Facts, Host, Json, Loan

T = TypeVar("T")


@dataclass(frozen=True)
class Reader(Generic[T]):
    action: str
    key: str = ""  # A node whose result lacks it is left out. Without one, the whole result is read.

    def __call__(self, run: Run) -> dict[str, T]:
        found = run.of(self.action).items()
        return {node: each[self.key] if self.key else each for node, each in found if not self.key or self.key in each}

    def among(self, results: Json) -> T | None:
        """From the results of one node."""
        return self(Run({"": results})).get("")


class Undone(TypedDict, total=False):
    loan: str | None
    released: bool


class Audit(TypedDict):
    loan: str | None
    compared: bool
    differences: list[Json]


class Collected(TypedDict, total=False):
    run: str  # the run directory, if the copy reached it


class Copied(TypedDict):
    sent: list[str]
    seconds: float


class Access(TypedDict):
    is_local: bool  # The node is this machine.
    options: list[str]
    destination: str


hosts = Reader[Host]("sublet_host")
facts = Reader[Facts]("sublet_facts")
loans = Reader[Loan]("sublet_facts", "loan")  # for a play that fails without one
ssh = Reader[Access]("sublet_ssh")
discovered = Reader[Json]("sublet_discover", "found")
variables_set = Reader[Json]("set_fact", "ansible_facts")
probed = Reader[Json]("sublet_probe", "found")
hardware = Reader[Json]("sublet_hardware")
headers = Reader[Json]("sublet_headers")

trials = Reader[Json]("sublet_trial")
links = Reader[Json]("sublet_prove", "measured")
settled = Reader[str | None]("sublet_settled", "inputs")
server = Reader[Json]("sublet_server")
benchmarks = Reader[str]("sublet_bench", "bench")
qualities = Reader[str]("sublet_quality", "file")
clocks = Reader[dict[str, float] | None]("sublet_clock", "clock")

deadlines = Reader[int | None]("sublet_deadline", "deadline")
ends = Reader[int | None]("sublet_deadline", "ends")
leases = Reader[int | None]("sublet_loan", "ends")
dependents = Reader[list[str]]("sublet_stop_order", "dependents")
removals = Reader[Json]("sublet_remove")
health = Reader[list[Json]]("sublet_health", "residents")
undone = Reader[Undone]("sublet_undo")
collected = Reader[Collected]("sublet_collect")
audits = Reader[Audit]("sublet_audit")
purged = Reader[list[Json]]("sublet_purge", "removed")

holdings = Reader[Json]("sublet_holdings")
copied = Reader[Copied]("sublet_await")
stopped_jobs = Reader[Json | None]("sublet_job", "stopped")
disposals = Reader[Json]("sublet_choose", "work")
deleted = Reader[list[Json]]("sublet_delete", "removed")
