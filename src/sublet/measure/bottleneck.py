"""What most likely held a benchmark back. It is a reading of the evidence by fixed rules, and no proof."""

from sublet.measure.figures import number
from sublet.measure.runs import Measurement
from sublet.measure.telemetry import Series, Telemetry

# Percent of a limit from which it counts as reached.
LINK_FULL, POWER_FULL, RAM_FULL, BUSY = 70, 95, 95, 85
HOT_CELSIUS = 88
# One stream at this share of the PCIe ceiling spends that share of its time, or more, on reading offloaded weights.
PCIE_BOUND = 40


def of(measurement: Measurement, seen: Telemetry) -> tuple[str, list[str]]:
    """The verdict, and all the evidence, whether for it or against."""
    evidence = []

    def highest(series: list[Series], key: str, words: str) -> float:
        known = {each.name: value for each in series if (value := each.mean(key)) is not None}
        if known:
            listed = ", ".join(f"{name} {value:.0f}{'%' * key.endswith('_pct')}" for name, value in known.items())
            evidence.append(f"{words}: {listed}.")
        return max(known.values(), default=0)

    busy = highest(seen.gpus, "busy_pct", "GPU busy")
    power = highest(seen.gpus, "power_pct", "GPU power, of its limit")
    heat = highest(seen.gpus, "temperature_c", "GPU temperature, °C")
    cpu = highest(seen.hosts, "cpu_pct", "CPU")
    ram = highest(seen.hosts, "ram_pct", "RAM in use")
    link = highest(seen.hosts, "fabric_pct", "Fabric, of its link's speed")
    if not evidence:
        return "Not known: there is no telemetry from under load.", []
    for each in seen.gpus:
        if 0 < (each.peak("pcie_lanes") or 0) < (each.peak("pcie_lanes_max") or 0):
            evidence.append(f"{each.name} ran on a narrow PCIe link: {each.pcie_link()}.")

    serve, pcie = measurement.trial["serve"], 0
    ceiling = (measurement.bench["plan"] or {}).get("estimates", {}).get("pcie_ceiling")
    if ceiling and (decode := measurement.phases.get("warm", {}).get("decode")) and not measurement.run.is_lab:
        pcie = 100 * decode / ceiling
        evidence.append(
            f"One stream decoded {number(decode)} tokens/s (measured), {pcie:.0f}% of the {number(ceiling)} "
            "that reading the offloaded weights over PCIe allows (estimated)."
        )
    limit = measurement.sequences_flag
    if waiting := measurement.waiting_streams:
        evidence.append(f"{waiting} of the streams had to wait, since {limit} is {serve[limit]}.")

    verdicts = {
        "The lab's CPUs, which do the work of the GPUs that it lacks.": measurement.run.is_lab and cpu >= BUSY,
        "Not known: the lab has no GPU, and its CPUs were not full.": measurement.run.is_lab,
        "The fabric, which was near its link's speed.": link >= LINK_FULL,
        "Host RAM, which was nearly full. Offload less.": ram >= RAM_FULL,
        "Reading offloaded weights over PCIe. Offload less, if the plan allows it.": pcie >= PCIE_BOUND,
        "A GPU's power limit.": power >= POWER_FULL,
        "A GPU's temperature, at which it may slow itself.": heat >= HOT_CELSIUS,
        f"The limit on sequences. Raise {limit}.": waiting,
        "The GPUs' own work.": busy >= BUSY,
        "A host's CPUs.": cpu >= BUSY,
        "Pipeline stages waiting for each other. Try more streams.": busy
        and serve.get("pipeline-parallel-size", 1) > 1,
    }
    return next((said for said, holds in verdicts.items() if holds), "Not known: nothing was near its limit."), evidence
