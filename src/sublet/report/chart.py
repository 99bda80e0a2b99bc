"""Requests and telemetry, on one time axis."""

import io
import math
from collections.abc import Iterator

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sublet.measure.runs import Measurement
from sublet.measure.telemetry import READINGS, Series, Telemetry
from sublet.report.document import Chart
from sublet_node.records import Json

STYLE = {
    "font.size": 9,
    "text.parse_math": False,
    "svg.hashsalt": "sublet",  # so that the same run gives the same file
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "legend.frameon": False,
}
_STATES = {"waiting for a token": "#e69f00", "streaming": "#0072b2", "failed": "#c00000"}
# Samples further apart than this are not joined by a line.
GAP_SECONDS = 2.5


def of(measurement: Measurement, seen: Telemetry) -> Chart:
    requests = [each for each in measurement.requests if each["bench"]]
    zero = min(each["at"] for each in requests)
    panels = {
        key: series
        for key in READINGS
        if (series := [s for s in (*seen.gpus, *seen.hosts) if any(e.get(key) is not None for e in s.samples)])
    }
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(10, 0.5 + 1.0 * (len(panels) + 1)), layout="constrained")
        top, *below = figure.subplots(len(panels) + 1, sharex=True, squeeze=False).flat
        _requests(top, requests, zero)
        for axes, (key, series) in zip(below, panels.items(), strict=True):
            _telemetry(axes, key, series, zero)
        for axes in figure.axes:
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), ncols=math.ceil(len(axes.lines) / 4) or 1)
            axes.grid(axis="x", color="#e3e7ec")
            axes.set_axisbelow(True)
        figure.axes[-1].set_xlabel("Seconds from the first warm request, by the head's clock")
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return Chart(f"On one time axis: requests; {'; '.join(READINGS[key] for key in panels)}", svg.getvalue())


def _stretches(request: Json) -> Iterator[tuple[str, float, float]]:
    if request["error"]:
        yield "failed", 0, request["seconds"]
    else:
        yield "waiting for a token", 0, request["first_token"]
        yield "streaming", request["first_token"], request["seconds"] - request["first_token"]


def _requests(axes: Axes, requests: list[Json], zero: float) -> None:
    for state, colour in _STATES.items():
        bars = [
            (each["stream"] + 1, length, each["at"] - zero + start)
            for each in requests
            for own, start, length in _stretches(each)
            if own == state
        ]
        if bars:
            rows, lengths, starts = zip(*bars, strict=True)
            axes.barh(rows, lengths, 0.7, starts, color=colour, label=state)
    axes.set(title="Requests, a row for each stream", yticks=[])
    axes.invert_yaxis()


def _telemetry(axes: Axes, key: str, series: list[Series], zero: float) -> None:
    for each in series:
        times, values = list[float](), list[float]()
        for sample in each.samples:
            if times and sample["at"] - zero - times[-1] > GAP_SECONDS:
                times.append(times[-1])
                values.append(math.nan)
            times.append(sample["at"] - zero)
            values.append(math.nan if sample[key] is None else sample[key])
        axes.plot(times, values, linewidth=1.2, marker=".", markersize=2, label=each.name)
    highest = max(100 if key.endswith("_pct") else 0, axes.dataLim.ymax)
    axes.set(title=READINGS[key], ylim=(0, 1.1 * highest or 1))
