"""The parts of a report that say whether the answers are still right."""

import io

import matplotlib
from matplotlib.figure import Figure

from sublet.measure.runs import Run
from sublet.quality import checking, records, scoring
from sublet.report import chart
from sublet.report.document import Chart, Items, Part, Section, Table
from sublet.sweep import ranking
from sublet_node.records import Json

_COLOURS = {scoring.SAME: "#0072b2", scoring.CLOSE: "#009e73", scoring.DIFFERENT: "#c00000"}


def sections(run: Run) -> list[Part]:
    """Of those that were asked for by hand. A sweep shows its own."""
    return [
        Section(
            f"Quality of trial {each['name']}" + ", against itself" * ("against" not in each),
            [Table(checking.table(each)), Items(checking.sentences(each))],
            "measured",
        )
        for each in records.of_run(run.folder)
        if not each["label"]
    ]


def against_speed(state: Json) -> list[Part]:
    """Of a sweep. Variants that nearly coincide are told apart by the legend."""
    judged = [each for each in state["variants"] if "score" in each and "kl" in (each.get("quality") or {})]
    if len(judged) < 2:
        return []
    with matplotlib.rc_context(chart.STYLE):  # type: ignore[arg-type]
        axes = (figure := Figure(figsize=(10, 3.6), layout="constrained")).subplots()
        for number, each in enumerate(judged):
            kl, (low, high) = each["quality"]["kl"], each["quality"]["kl_range"]
            look = {"color": _COLOURS[each["quality"]["verdict"]], "marker": "osD^vP*X<>"[number % 10], "linewidth": 1}
            error = [[max(0, kl - low)], [max(0, high - kl)]]
            label = f"{number + 1}. {each['name']}: {each['quality']['verdict']}"
            axes.errorbar(kl, each["score"], xerr=error, label=label, **look)  # type: ignore[arg-type]
            axes.annotate(str(number + 1), (kl, each["score"]), xytext=(4, 5), textcoords="offset points")
        axes.axvline(
            scoring.MOST_CLOSE, color="#888888", linestyle="--", linewidth=1, label="The widest limit of close"
        )
        axes.set_xscale("symlog", linthresh=scoring.LEAST_NOISE / 2)
        axes.set(
            xlim=(-scoring.LEAST_NOISE / 10, 2 * axes.get_xlim()[1]), ylim=(0, 1.15 * max(e["score"] for e in judged))
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(title=ranking.MEASURES[state["rank_by"]], xlabel="KL divergence from the baseline; lower is better")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return [Chart("Each variant's speed against its quality, with the 95% interval", svg.getvalue())]
