"""The sections of a report that belong to one benchmark."""

from collections.abc import Callable

from sublet.measure import bench, bottleneck, figures, telemetry
from sublet.measure.figures import milliseconds, number
from sublet.measure.runs import Measurement
from sublet.measure.telemetry import Telemetry
from sublet.report import chart
from sublet.report.document import Code, Items, Part, Section, Table, Text
from sublet_node.records import Json


def gibibytes(size: float | None) -> str:
    return number(size and size / 2**30, " GiB", 1)


def parts(measurement: Measurement) -> list[Part]:
    seen = telemetry.of(measurement)
    found: list[Part] = [_results(measurement)]
    if measurement.bench:
        verdict, evidence = bottleneck.of(measurement, seen)
        found.append(Section("Requests and telemetry", [chart.of(measurement, seen), *_usage(seen)], "measured"))
        found.append(Section("Likely bottleneck", [Text(verdict, stands_out=True), Items(evidence)], "inferred"))
        found += [_memory(measurement, seen), *_ceilings(measurement)]
    elif logged := _logged(measurement):
        found.append(Section("Memory", logged))
    if measurement.phases:
        found.append(_detail(measurement))
    scripts = _of_each(measurement, lambda each: each["script"])
    # The run directory's own script is the last trial's.
    if not scripts and len(measurement.run.trials) == 1 and (script := measurement.run.text("serve.sh")):
        scripts = [Code(script)]
    return [*found, Section("Command", scripts or [Text("No server was started.")])]


def _of_each(measurement: Measurement, text_of: Callable[[Json], str]) -> list[Part]:
    """A block for each of the server's processes, under its name if there are several."""
    launchers, found = measurement.launchers, list[Part]()
    for name, each in launchers.items():
        if text := text_of(each):
            found += [Text(f"{name}:"), Code(text)] if len(launchers) > 1 else [Code(text)]
    return found


def _logged(measurement: Measurement) -> list[Part]:
    blocks = _of_each(measurement, lambda each: "\n".join(each.get("memory_lines", [])))
    return (
        [Text("What the server logged. Most releases log this only for the first GPU of each node:"), *blocks]
        if blocks
        else []
    )


def _results(measurement: Measurement) -> Section:
    if not measurement.phases:
        return Section("Results", [Text("No request was timed.")])
    errors = dict.fromkeys(f"Error: {each['error']}" for each in measurement.requests if each["error"])
    table, notes = Table(figures.table(measurement.phases)), Items([*bench.cautions(measurement), *errors])
    return Section(f"Results of {measurement.title}", [table, notes], "measured")


def _detail(measurement: Measurement) -> Section:
    percentiles = [["Requests", "Decode tokens/s", "First token: p50, p90, p99", "Token gap: p50, p90, p99"]]
    passes = [["Requests", "Pass", "Seconds", "Total tokens/s", "Each stream"]]
    for phase, found in measurement.phases.items():
        title, first, gap = figures.title(phase, found), found["first_token"].values(), found["gap"].values()
        firsts, gaps = ", ".join(number(each, " s", 3) for each in first), ", ".join(map(milliseconds, gap))
        percentiles.append([title, number(found["decode"]), firsts, gaps])
        passes += (
            [title, str(n), number(each["seconds"]), number(each["total"]), ", ".join(map(number, each["streams"]))]
            for n, each in enumerate(found["passes"], 1)
        )
    sample: list[Part] = [Text("How the model began its last answer:"), Code(measurement.requests[-1]["text"])]
    return Section("Percentiles and passes", [Table(percentiles), Table(passes), *sample], "measured")


def _usage(seen: Telemetry) -> list[Part]:
    gpus = [["GPU", "Busy", "Power", "Power limit", "Peak temperature", "PCIe link"]] + [
        [
            each.name,
            number(each.mean("busy_pct"), "%", 0),
            number(each.mean("power_w"), " W", 0),
            number(each.peak("power_limit_w"), " W", 0),
            number(each.peak("temperature_c"), " °C", 0),
            each.pcie_link() or figures.MISSING,
        ]
        for each in seen.gpus
    ]
    hosts = [["Node", "CPU", "Fabric", "Fabric's peak", "Clock known to", "Sampler's share of a core"]] + [
        [
            each.name,
            number(each.mean("cpu_pct"), "%", 0),
            number(each.mean("fabric_mbit"), " Mbit/s", 1),
            number(each.peak("fabric_mbit"), " Mbit/s", 1),
            milliseconds(each.clock_within),
            number(each.cost_pct, "%"),
        ]
        for each in seen.hosts
    ]
    said = Text("Means and peaks under load.")
    return [said, Table(gpus), Table(hosts), Items(seen.problems)]


def _memory(measurement: Measurement, seen: Telemetry) -> Section:
    plan = measurement.bench["plan"] or {"stages": [], "nodes": {}}
    stages = {(gpu["node"], gpu["index"]): stage for stage in plan["stages"] for gpu in stage["gpus"]}
    gpus = [["GPU", "Planned: weights that stay", "Planned: offloaded", "Planned: budget", "Observed: peak in use"]]
    for each in seen.gpus:
        stage = stages.get((each.node, each.gpu))
        sizes = (stage["weights"] - stage["offloaded"], stage["offloaded"], stage["budget"]) if stage else [None] * 3
        gpus.append([each.name, *map(gibibytes, sizes), number(each.peak("memory_gib"), " GiB", 1)])
    hosts = [["Node", "Planned: pinned", "Planned: RAM in use", "Observed: peak RAM in use"]]
    for each in seen.hosts:
        planned = (gibibytes(plan["nodes"].get(each.node, {}).get(key)) for key in ("pinned", "needed"))
        hosts.append([each.name, *planned, number(each.peak("ram_gib"), " GiB", 1)])
    why_not = measurement.bench.get("unplanned")
    said = "Planned figures, in italics, are estimates. The KV cache takes more of the budget; vLLM fills it."
    found: list[Part] = [Text(f"There is no plan: {why_not}" if why_not else said)]
    found += [Table(gpus, estimated=(1, 2, 3)), Table(hosts, estimated=(1, 2))]
    return Section("Memory, planned against observed", [*found, *_logged(measurement)])


def _ceilings(measurement: Measurement) -> list[Section]:
    if not (estimates := (measurement.bench["plan"] or {}).get("estimates")):
        return []
    fabric = next((e["fabric_ceiling"] for e in estimates["links"] if e["mbit"] == estimates["link_mbit"]), None)
    rows = [
        ["Path", "Bytes a token", "Tokens/s at most"],
        ["PCIe", number(estimates["pcie_bytes_per_token"], digits=0), number(estimates["pcie_ceiling"], digits=1)],
        [
            "Fabric",
            number(estimates["fabric_bytes_per_token"], digits=0),
            number(fabric, digits=1),
        ],
    ]
    said = Text("From the plan, with all computing taken as free.")
    return [Section("Ceilings for one stream", [said, Table(rows)], "estimated")]
