"""Measuring a trial, reporting on it, and looking for a faster configuration."""

import sys
from pathlib import Path

from invoke import Context

from sublet.tasks.base import Text, command


@command(
    concurrency="Streams at once. Default: 4.",
    prompt_tokens="Each prompt's length. Default: 64.",
    output_tokens="Each answer's length. Default: 128.",
    passes="How often the streams are sent. Default: 2.",
    label="A name for this benchmark in the report.",
)
def bench(
    _: Context,
    inventory: Text = None,
    concurrency: Text = None,
    prompt_tokens: Text = None,
    output_tokens: Text = None,
    passes: Text = None,
    label: Text = None,
    json: bool = False,
) -> None:
    """Measure the running server: one stream, then several at once, with telemetry from every node."""
    from sublet import console
    from sublet.measure import bench as benches
    from sublet.measure import figures, protocol
    from sublet.playing.session import Session

    given = {"concurrency": concurrency, "prompt_tokens": prompt_tokens, "output_tokens": output_tokens}
    wanted = protocol.checked({key: value for key, value in (given | {"passes": passes}).items() if value is not None})
    found = benches.run(Session(inventory), wanted, label or "")
    findings, cautions = benches.findings(found), benches.cautions(found)
    shown = {
        "bench": found.bench["bench"],
        "settings": wanted.model_dump(),
        "results": found.phases,
        "notes": cautions,
        "run_directory": str(found.run.folder),
        "findings": [each.to_json() for each in findings],
    }
    lines = [*figures.aligned(figures.table(found.phases)), *cautions, f"Run directory: {found.run.folder}"]
    console.show(shown, lines, json)
    console.report(findings)
    sys.exit(console.exit_status(findings))


@command(
    against="The run to compare with: its folder, its loan's id, or one recording. Without it, this records.",
    prompts="To record: a text file with a prompt on each line, or a .jsonl file whose lines have `prompt`.",
    positions="To record: about how many tokens. Default: 400.",
)
def quality(
    _: Context,
    inventory: Text = None,
    against: Text = None,
    prompts: Text = None,
    positions: Text = None,
    json: bool = False,
) -> None:
    """Record the server's token probabilities, or compare them with a run's. Exits 1 if they are different."""
    from sublet import console
    from sublet.measure import figures
    from sublet.playing.session import Session
    from sublet.quality import checking, records, settings
    from sublet_node.findings import advice, refusal

    given = {key: value for key, value in {"prompts": prompts, "positions": positions}.items() if value is not None}
    if given and against is not None:
        message = f"--{next(iter(given))} is for recording; a comparison uses the recording's own"
        raise refusal("bad-argument", message, "Leave it out, or leave out --against.")
    wanted = settings.checked(given) if against is None else records.find(against)
    found = checking.run(Session(inventory), wanted)
    findings, lines = checking.findings(found), [*figures.aligned(checking.table(found)), *checking.sentences(found)]
    if against is None:
        loan = Path(found["file"]).parents[1].name
        lines.append(
            advice(f"To compare another trial with it, serve that and run: invoke trial.quality --against {loan}")
        )
    console.show({**found, "findings": [each.to_json() for each in findings]}, lines, json)
    console.report(findings)
    sys.exit(1 if findings else 0)


@command(
    run="A run directory, or a loan's id. Give it twice or more to compare runs. Default: the latest.",
    out="The folder to write to. Default: the first run directory.",
)
def report(_: Context, run: list[str] | None = None, out: Text = None, json: bool = False) -> None:
    """Write a run's report, as Markdown and as one HTML page. It touches no node."""
    from sublet import console
    from sublet.measure import runs
    from sublet.report import writing

    folders = list(dict.fromkeys(map(runs.find, run) if run else [runs.find(None)]))
    shown, lines = writing.write(folders, Path(out).expanduser() if out else folders[0])
    console.show({**shown, "findings": []}, lines, json)


report.iterable = ["run"]


@command(
    sweep="A sweep file, or a name in trials/sweeps/. Default: the one named like the running trial.",
    trial="The trial that the variants change. Default: the running one. The loan first switches to any other.",
    check="Say which variants the plan allows, and change nothing. It needs no loan.",
    prepare="Fill the stores for every variant, and have the engines judge them. It needs no loan, and stops nothing.",
    retry="Try again the variants that failed.",
    resume="An earlier loan's run directory, whose results for this sweep are kept.",
)
def sweep(
    _: Context,
    sweep: Text = None,
    inventory: Text = None,
    trial: Text = None,
    check: bool = False,
    retry: bool = False,
    resume: Text = None,
    json: bool = False,
    yes: bool = False,
    prepare: bool = False,
) -> None:
    """Measure variants of a trial in one loan, rank those that are still right, and write the winner's file."""
    from sublet import console
    from sublet.measure import runs
    from sublet.playing.session import Session, checked_trial
    from sublet.sweep import file, ranking, sweeping

    if sweep is not None:
        file.load(file.find(sweep))
    wanted = sweeping.Wanted(sweep, checked_trial(trial), retry, runs.find(resume) if resume else None, yes, json)
    state, findings = (sweeping.preview if check else sweeping.prepare if prepare else sweeping.run)(
        Session(inventory), wanted
    )
    console.show({**state, "findings": [each.to_json() for each in findings]}, ranking.describe(state), json)
    console.report(findings)
    sys.exit(1 if findings else 0)


@command()
def runs(_: Context, json: bool = False) -> None:
    """List past runs: when, what, how each ended, one stream's speed, and the longest that a resident was down."""
    from sublet import console
    from sublet.measure import history

    found = history.listed()
    console.show({"runs": found, "findings": []}, history.lines(found), json)


TASKS = (bench, quality, report, runs, sweep)
