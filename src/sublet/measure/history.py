"""Past runs in brief, from their directories."""

from datetime import UTC, datetime
from pathlib import Path

from sublet import paths
from sublet.loan import failure
from sublet.measure import figures, runs
from sublet.site import schedule
from sublet_node import durations
from sublet_node.findings import RESIDUE, Refusal
from sublet_node.records import Json

_BLANK: Json = {"run": None, "trials": [], "outcome": "", "why": None, "tokens_per_second": None, "downtime": None}


def listed() -> list[Json]:
    """With the nights that were skipped, the oldest first."""
    folders = {file.parents[1] for file in paths.runs().glob("*/*/settings.json")}
    nights = (
        {**_BLANK, "at": e["at"], "trials": [e["trial"]], "outcome": "skipped", "why": e["why"]}
        for e in schedule.skipped()
    )
    return sorted([*map(_of_folder, sorted(folders)), *nights], key=lambda each: each["at"])


def _of_folder(folder: Path) -> Json:
    try:
        at = datetime.strptime(folder.name[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC).timestamp()
    except ValueError:
        at = folder.stat().st_mtime
    known = {**_BLANK, "run": folder.name, "at": int(at)}
    try:
        with runs.reading(folder):
            return known | _of_run(runs.Run(folder))
    except Refusal as error:
        return known | {"outcome": "unreadable", "why": error.findings[0].message}


def _of_run(run: runs.Run) -> Json:
    loans, phases = [each["loan"] for each in run.loans.values()], run.chief.phases
    pauses = [each for loan in loans for each in loan.get("pauses", [])]
    is_timed = pauses and all(each["since"] and each["until"] for each in pauses)
    outcome, why = _outcome(run, loans, pauses)
    return {
        "trials": list(dict.fromkeys(each[run.head]["name"] for each in run.trials)),
        "outcome": outcome,
        "why": why,
        "tokens_per_second": (phases.get("warm") or phases.get("cold") or {}).get("total"),
        "downtime": max(each["until"] - each["since"] for each in pauses) if is_timed else None,
    }


def _outcome(run: runs.Run, loans: list[Json], pauses: list[Json]) -> tuple[str, str | None]:
    if down := [each["resident"] for each in pauses if each.get("problem")]:
        return "resident down", f"{', '.join(dict.fromkeys(down))} did not come back"
    if failed := runs.read_json(run.folder / failure.FILE):
        return "failed", failed["findings"][0]["message"]
    if early := [each["ending"] for each in loans if each.get("ending") and not each.get("by_operator", True)]:
        return "ended by a node", f"It was {early[0]}"
    if not (run.audits or (loans and all(each.get("ending") for each in loans))):
        return "not torn down", None
    residues = (each for audit in run.audits.values() for each in audit["differences"] if each["category"] == RESIDUE)
    return "residues" if any(residues) else "given back", None


def lines(found: list[Json]) -> list[str]:
    rows = [["When", "Trial", "Outcome", "Run", "Tokens/s", "Down"]]
    for each in found:
        when, down = f"{datetime.fromtimestamp(each['at']):%Y-%m-%d %H:%M}", each["downtime"]
        figured = [figures.number(each["tokens_per_second"]), figures.MISSING if down is None else durations.text(down)]
        rows.append([when, ", ".join(each["trials"]), each["outcome"], each["run"] or "", *figured])
    heading, *shown = figures.aligned(rows, left=4)
    told = ([row, f"  {each['why'][:200]}"] if each["why"] else [row] for row, each in zip(shown, found, strict=True))
    return [heading, *(line for each in told for line in each)] if found else [f"{paths.runs()} has no run yet."]
