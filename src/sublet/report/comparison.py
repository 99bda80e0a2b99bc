"""Benchmarks side by side, of one run or of several."""

import json
from collections.abc import Sequence
from dataclasses import replace

from sublet import engines
from sublet.measure import figures
from sublet.measure.figures import MISSING, number
from sublet.measure.runs import Measurement, Run
from sublet.report.document import Section, Table, Text
from sublet_node.records import Json


def of(runs: Sequence[Run], reports: Sequence[Section]) -> Section:
    table = side_by_side([each for run in runs for each in run.compared])
    folded = (replace(report, title=run.name, folded=True) for run, report in zip(runs, reports, strict=True))
    return Section(f"{len(runs)} runs compared", [table, *folded])


def side_by_side(measurements: Sequence[Measurement]) -> Section:
    results = [_results(each, measurements[0]) for each in measurements]
    settings = list(map(_settings, measurements))
    names = dict.fromkeys(name for each in settings for name in each)
    differing = ([name, *(each.get(name, "not set") for each in settings)] for name in names)
    runs = {each.run.folder for each in measurements}
    rows = [
        ["", *(f"{each.run.name}, " * (len(runs) > 1) + each.title for each in measurements)],
        ["Ran on", *("the lab, with no GPU" if each.run.is_lab else "GPUs" for each in measurements)],
        *([name, *(each[name] for each in results)] for name in results[0]),
        *(row for row in differing if len(set(row[1:])) > 1),
    ]
    said = Text("Below the results are the settings that differ. A tie is a difference within the passes' spread.")
    return Section("Side by side", [Table(rows), said], "measured")


def _results(measurement: Measurement, first: Measurement) -> dict[str, str]:
    found = {}
    for phase, name in (("cold", "Cold"), ("warm", "Warm"), ("load", "Under load")):
        own = measurement.phases.get(phase, {})
        found[f"{name}: total tokens/s"] = number(own.get("total"))
        found[f"{name}: first token"] = number(own.get("first_token", {}).get("p50"), " s", 3)
    load = measurement.phases.get("load", {})
    against = "" if measurement is first else _difference(load, first.phases.get("load", {}))
    return {**found, "Under load: spread": number(load.get("spread_pct"), "%", 1), "Against the first": against}


def _difference(own: Json, first: Json) -> str:
    if not (own.get("total") and first.get("total")):
        return MISSING
    if any(own[key] != first[key] for key in ("streams", "prompt_tokens", "output_tokens")):
        return "another load"
    tie = figures.is_tie(own["total"], first["total"], own["spread_pct"], first["spread_pct"])
    return f"{own['total'] / first['total'] - 1:+.1%}" + ", a tie" * tie


def _settings(measurement: Measurement) -> dict[str, str]:
    trial, releases = measurement.trial, [each.release_key for each in engines.known().values()]
    found = {
        "model": trial["model"]["source"],
        "revision": trial["model"].get("revision"),
        "nodes": ", ".join(measurement.run.settings),
        "engine": trial.get("engine", engines.DEFAULT),
        **{name: trial["runtime"].get(name) for name in (*releases, "ray", "python")},
        "patches": ", ".join(trial["patches"]) or "none",
        **measurement.bench.get("settings", {}),
        "layer_split": trial.get("layer_split"),
        **trial["serve"],
    }
    return {
        name: each if isinstance(each, str) else json.dumps(each) for name, each in found.items() if each is not None
    }
