"""A locality report as text, and as a chart."""

import textwrap
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import yaml

from sublet.experts.locality import LABELS, figure

_ADVICE = {
    "fits": "Offload nothing.",
    "stream": "Let vLLM read the experts over the link. With several GPUs, divide the figure among them.",
    "cache": "vLLM has no cache of experts. llama.cpp has one in builds later than 9222.",
    "too-slow": "Keep the experts off the link, by computing them on the CPU.",
}


def lines(report: dict[str, Any]) -> Iterator[str]:
    yield f"{report['model']}: {report['layers']} layers, {report['top_k']} of {report['experts']} experts a token"
    yield f"Requests: {report['requests']}; generated tokens: {report['decode_tokens']}"
    yield "\nHit rate on generated tokens, %"
    yield f"{'Budget':>20}" + "".join(f"  {label:>6}" for label in LABELS.values()) + "  LRU faults a token"
    for (mib, share), group in groupby(report["curves"], lambda row: (row["budget_mib"], row["budget_pct"])):
        rows = {row["policy"]: row for row in group}
        budget = f"{share:.0f}%" if mib is None else f"{figure(mib)} MiB ({share:.0f}%)"
        rates = "".join(f"  {rows[name]['hit_pct_decode']:{max(len(label), 6)}.1f}" for name, label in LABELS.items())
        yield f"{budget:>20}{rates}{rows['lru']['faulted_experts_per_token']:20.1f}"
    yield from _table("Working set: distinct experts per layer", "Window, tokens", report["working_set"])
    yield from _table("Prefetch: experts also used by an earlier token, %", "Lag, tokens", report["lag_prefetch"])
    yield "\nWith LRU at the verdict's memory"
    for name in ("faulted_experts_per_token", "max_resident_per_layer"):
        yield f"{name:>28}  {report[name]}"
    yield "\n" + textwrap.fill(report["verdict"]["text"], 100)
    for engine, flags in report["verdict"].get("engines", {}).items():
        yield "\n" + textwrap.fill(f"{_ADVICE[report['verdict']['answer']]} In the trial file:", 100)
        yield f"  engine: {engine}\n  serve: {yaml.safe_dump(flags, default_flow_style=True, sort_keys=False).strip()}"


def _table(title: str, across: str, rows: list[dict[str, float]]) -> Iterator[str]:
    if rows:
        yield f"\n{title}"
        columns = zip(*(row.values() for row in rows), strict=True)
        for label, digits, values in zip((across, "This trace", LABELS["uniform"]), (0, 1, 1), columns, strict=True):
            yield f"{label:>20}" + "".join(f"{value:8.{digits}f}" for value in values)


def chart(report: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    figure.suptitle(report["model"], parse_math=False)
    hits, working = figure.subplots(1, 2)
    chance: dict[str, Any] = {"color": "grey", "linestyle": "--", "label": LABELS["uniform"]}

    sized = report["curves"][0]["budget_mib"] is not None
    for (policy, label), marker in zip(LABELS.items(), "os^Dx", strict=True):
        rows = [row for row in report["curves"] if row["policy"] == policy]
        budgets = [row["budget_mib" if sized else "budget_pct"] for row in rows]
        style = chance if policy == "uniform" else {"label": label}
        hits.plot(budgets, [row["hit_pct_decode"] for row in rows], marker=marker, clip_on=False, **style)
    hits.set(title="Hit rate on generated tokens", ylabel="%", ylim=(0, 100), xlim=(0, None))
    hits.set_xlabel("Budget, MiB" if sized else "Budget, % of the experts")

    windows, experts, uniform = zip(*(row.values() for row in report["working_set"]), strict=True)
    working.plot(windows, experts, marker="o", clip_on=False, label="This trace")
    working.plot(windows, uniform, marker="x", clip_on=False, **chance)
    working.set(title="Working set", xlabel="Window, tokens", xscale="log", ylim=(0, report["experts"]))
    working.set_ylabel(f"Distinct experts per layer, of {report['experts']}")
    working.set_xticks(windows, list(map(str, windows)))
    working.minorticks_off()

    for axes in (hits, working):
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    hits.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3, frameon=False)
    working.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False)
    figure.savefig(path, dpi=120)
