"""A benchmark's telemetry, on the head's clock."""

from dataclasses import dataclass

from sublet.measure import figures
from sublet.measure.runs import Measurement
from sublet_node.records import Json

# Seconds before the first request and after the last, to show the machines at rest.
MARGIN = 2
GPU_READINGS = {
    "busy_pct": "GPU busy, %",
    "memory_gib": "GPU memory, GiB",
    "power_pct": "GPU power, % of its limit",
    "temperature_c": "GPU temperature, °C",
    "pcie_lanes": "PCIe lanes",
}
HOST_READINGS = {"cpu_pct": "CPU, %", "ram_gib": "RAM, GiB", "fabric_mbit": "Fabric, Mbit/s"}
READINGS = GPU_READINGS | HOST_READINGS


@dataclass(frozen=True)
class Series:
    """Of one host, or of one GPU."""

    node: str
    gpu: int | None
    samples: list[Json]
    loaded: list[Json]  # those taken during the load passes, or else during the warm request
    clock_within: float  # seconds by which its times may be off the head's

    @property
    def name(self) -> str:
        return self.node if self.gpu is None else f"{self.node} GPU {self.gpu}"

    def mean(self, key: str) -> float | None:
        return figures.mean(each.get(key) for each in self.loaded)

    def peak(self, key: str) -> float | None:
        return max((each[key] for each in self.loaded if each.get(key) is not None), default=None)

    def pcie_link(self) -> str | None:
        """At its best under load, since an idle GPU slows its link; and the most that it can do."""
        now, most = (
            f"Gen {generation:.0f} x{lanes:.0f}" if generation and lanes else None
            for generation, lanes in (
                (self.peak(f"pcie_generation{n}"), self.peak(f"pcie_lanes{n}")) for n in ("", "_max")
            )
        )
        return now if most in (None, now) else now and f"{now}, of {most}"

    @property
    def cost_pct(self) -> float | None:
        """Of one core, for the sampler with its nvidia-smi."""
        if len(self.samples) < 2:
            return None
        first, last = self.samples[0], self.samples[-1]
        spent = last["sampler_cpu_seconds"] - first["sampler_cpu_seconds"]
        return 100 * spent / (last["at"] - first["at"]) if spent >= 0 else None


@dataclass(frozen=True)
class Telemetry:
    hosts: list[Series]
    gpus: list[Series]
    problems: list[str]

    def missing(self) -> list[str]:
        found = []
        for series, readings in ((self.gpus, GPU_READINGS), (self.hosts, HOST_READINGS)):
            for key, words in readings.items():
                if nodes := dict.fromkeys(each.node for each in series if each.peak(key) is None):
                    found.append(f"{words.partition(',')[0]} on {', '.join(nodes)}")
        return found


def of(measurement: Measurement) -> Telemetry:
    found, run = Telemetry([], [], []), measurement.run
    spans = list(map(figures.span, figures.passes(each for each in measurement.requests if each["bench"])))
    under_load = list(map(figures.span, figures.passes(e for e in measurement.requests if e["phase"] == "load")))
    for node, lines in run.telemetry.items() if spans else []:
        theirs, heads = (measurement.bench["clocks"].get(each) for each in (node, run.head))
        if node != run.head and not (theirs and heads):
            found.problems.append(f"Telemetry of {node}: its clock could not be set against the head's.")
            continue
        ahead = 0 if node == run.head else theirs["ahead"] - heads["ahead"]
        within = 0 if node == run.head else theirs["within"] + heads["within"]
        own = [{**each, "at": each["at"] - ahead} for each in lines]
        # The sampler starts, and says that it lacks nvidia-smi, well before the first request.
        said = (each for each in own if each["kind"] == "problem" and spans[0][0] - 60 <= each["at"] <= spans[-1][1])
        found.problems.extend(dict.fromkeys(f"GPUs of {node}: {each['message']}" for each in said))
        own = [each for each in own if spans[0][0] - MARGIN <= each["at"] <= spans[-1][1] + MARGIN]
        for gpu in (None, *run.settings[node]["host"]["gpus"]):
            samples = [_derived(each) for each in own if each["kind"] != "problem" and each.get("gpu") == gpu]
            # A sample stands for the second before it.
            loaded = [
                each for each in samples if any(start <= each["at"] - 0.5 <= end for start, end in under_load or spans)
            ]
            (found.hosts if gpu is None else found.gpus).append(Series(node, gpu, samples, loaded, within))
    return found


def _derived(sample: Json) -> Json:
    def share(part: str, whole: str) -> float | None:
        return None if sample[part] is None or not sample[whole] else 100 * sample[part] / sample[whole]

    def gibibytes(key: str) -> float | None:
        return None if sample[key] is None else sample[key] / 1024

    if sample["kind"] == "gpu":
        return {**sample, "power_pct": share("power_w", "power_limit_w"), "memory_gib": gibibytes("memory_mib")}
    # The busier direction. Some cards count RDMA in the interface's bytes too, so the two are not added.
    ways = [sample[f"{way}_bytes_s"] for way in ("rx", "tx", "rdma_rx", "rdma_tx")]
    sample = {**sample, "fabric_mbit": max((each * 8 / 1e6 for each in ways if each is not None), default=None)}
    shares = {"fabric_pct": share("fabric_mbit", "link_mbit"), "ram_pct": share("ram_mib", "ram_total_mib")}
    return {**sample, **shares, "ram_gib": gibibytes("ram_mib")}
