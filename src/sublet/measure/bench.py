"""Runs a benchmark, and reads its measurement back from the run directory."""

from collections import Counter
from collections.abc import Callable

from sublet import paths
from sublet.measure import figures, runs
from sublet.measure.protocol import Protocol
from sublet.playing import results
from sublet.playing.session import Session
from sublet_node.findings import Finding, refusal

NO_COLD = "No cold figure"


def run(session: Session, wanted: Protocol, label: str, cancelled: Callable[[], bool] = bool) -> runs.Measurement:
    try:
        done = session.play("bench", cancelled=cancelled, bench=wanted.model_dump(), label=label).checked()
    except KeyboardInterrupt:
        session.play("bench_end")
        raise
    [(head, bench)] = results.benchmarks(done).items()
    folder = paths.runs() / results.loans(done)[head]["id"]
    if not (found := "run" in results.collected(done)[head] and runs.Run(folder).measurement(bench)):
        fix = "Make room there, or set SUBLET_RUNS. The head keeps them, and teardown copies them again."
        raise refusal("disk-space", f"The measurements did not reach {folder}", fix)
    return found


def findings(measurement: runs.Measurement) -> list[Finding]:
    own = [each for each in measurement.requests if each["bench"]]
    fix = "Run invoke trial.status, and read invoke trial.logs."
    return [
        Finding("bench-failed", f"{count} of {len(own)} requests failed: {error}", fix, measurement.run.head)
        for error, count in Counter(each["error"] for each in own if each["error"]).items()
    ]


def cautions(measurement: runs.Measurement, of_cold: bool = True) -> list[str]:
    """What a reader of its figures should know."""
    said, phases = [], measurement.phases
    if of_cold and "unproven" in phases:
        said.append(f"{NO_COLD}: the server's log and counters do not show that its first request was ours alone.")
    elif of_cold and "cold" not in phases:
        said.append(f"{NO_COLD}: no request was timed before the server's first answer.")
    if (done := len(phases.get("load", {}).get("passes", []))) < measurement.bench.get("settings", {}).get("passes", 0):
        said.append(f"The benchmark was cut short, after {done} of its passes under load.")
    if shared := sum(each["shared"] for found in phases.values() for each in found["passes"]):
        said.append(f"Someone else used the server during {shared} of the passes, so their figures are too low.")
    if (spread := phases.get("load", {}).get("spread_pct") or 0) > figures.MOST_SPREAD_PCT:
        said.append(
            f"The figures under load are not usable: the fastest pass was {spread:.0f}% faster than the slowest. "
            "See that nothing else is using the nodes, and run trial.bench again with more --output-tokens."
        )
    if any(each["cached_tokens"] for each in measurement.requests):
        said.append("The server reports prefix cache hits, so first tokens came too soon.")
    if any(not each["error"] and not each["output_tokens"] for each in measurement.requests):
        said.append("The server did not report its token counts, so there are no rates.")
    if measurement.waiting_streams:
        flag = measurement.sequences_flag
        most = measurement.trial["serve"][flag]
        said.append(f"{flag} is {most}, so some streams waited for others; that counts as time to first token.")
    return said
