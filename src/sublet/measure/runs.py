"""Reads a run directory. Any file may be absent: the loan may be open, cut short, or from an earlier release."""

import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sublet import engines, paths
from sublet.engines import serve_flags
from sublet.engines.vllm import running
from sublet.measure import figures
from sublet_node.bench import recording
from sublet_node.findings import refusal
from sublet_node.lease import trials as kept_trials
from sublet_node.reading import opened, whole
from sublet_node.records import Json

FORMAT = 1
MOST_BYTES = 512 << 20
MOST_LOG_BYTES = 64 << 20


def find(given: str | None) -> Path:
    """By path or by loan; by default the latest."""
    known = sorted({file.parents[1] for file in paths.runs().glob("*/*/settings.json")})
    for folder in [Path(os.path.expanduser(given)), paths.runs() / given] if given else known[-1:]:
        if any(folder.glob("*/settings.json")):
            return folder.resolve()
    fix = f"Pass --run with a folder such as {known[-1]}." if known else "Run invoke trial.bringup, or pass --run."
    raise refusal("bad-argument", f"{given} is not a run directory" if given else f"{paths.runs()} has no run", fix)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, OSError, RecursionError, TypeError, ValueError) as error:
        message = f"{path} cannot be read: {type(error).__name__}: {error}"
        raise refusal("bad-argument", message, "Restore it from the node's /var/lib/sublet/logs.") from error


def _known(path: Path, record: Json) -> Json:
    if record["format"] > FORMAT:
        message = f"{path} has format {record['format']}, and this release reads up to {FORMAT}"
        raise refusal("bad-argument", message, "Use the release of sublet that wrote it.")
    return record


def read_json(path: Path) -> Json:
    with reading(path):
        return _known(path, json.loads(whole(path, MOST_BYTES))) if path.exists() else {}


def as_launched(launch: Json) -> Json:
    """The trial's settings, with what `auto` came to."""
    trial = launch["trial"]
    for flag in serve_flags.AUTO_FLAGS:
        if offload := re.search(rf"--{flag} ([\d.]+)", launch["script"]):
            decided = float(offload[1]) if "." in offload[1] else int(offload[1])
            trial = {**trial, "serve": {**trial["serve"], flag: decided}}
    if split := re.search(rf"{running.LAYER_SPLIT_VARIABLE}=([\d,]+)", launch["script"]):
        trial = {**trial, "layer_split": list(map(int, split[1].split(",")))}
    return dict(trial)


def _identity(name: str, trial: Json) -> str:
    """What makes two trials differ in a report: not their lease, nor a key that only a later release writes."""
    parts = [
        {key: value for key, value in trial[part].items() if value and key != "lock"} for part in ("model", "runtime")
    ]
    rest = [trial.get(key) or None for key in ("serve", "patches", "layer_split", "moe_configs")]
    return json.dumps([name, trial.get("engine", engines.DEFAULT), parts, rest], sort_keys=True)


@dataclass(frozen=True)
class Measurement:
    """One benchmark with its server's cold request; or that request alone."""

    run: "Run"
    launch: Json
    bench: Json
    requests: list[Json]
    unstarted: Json | None = None  # the settings of a trial whose server never listened

    @cached_property
    def phases(self) -> dict[str, Json]:
        return figures.of(self.requests)

    @property
    def trial(self) -> Json:
        settings = self.unstarted or self.run.settings[self.run.head]
        return as_launched(self.launch) if self.launch else settings["trial"]

    @property
    def name(self) -> str:
        """Its trial's. An earlier release did not note it, and its trial was the loan's first."""
        named = (self.bench, self.launch, self.unstarted or {}, self.run.trials[0][self.run.head])
        return next(str(each["name"]) for each in named if each.get("name"))

    @property
    def launchers(self) -> dict[str, Json]:
        """The server's processes, each with its `script` and `memory_lines`, by node and name."""
        nodes = self.run.launchers.get(self.launch.get("launch"), {})
        found = {f"{node}, {each['name']}": each for node, own in nodes.items() for each in own}
        return found or ({f"{self.run.head}, serve": self.launch} if self.launch else {})

    @property
    def sequences_flag(self) -> str:
        return engines.known()[self.trial.get("engine", engines.DEFAULT)].sequences_flag

    @property
    def waiting_streams(self) -> int:
        most, streams = self.trial["serve"].get(self.sequences_flag), self.phases.get("load", {}).get("streams", 0)
        return int(max(0, streams - most)) if isinstance(most, int) else 0

    @property
    def label(self) -> str:
        if not self.bench:
            return "no benchmark"
        number = [each.bench["bench"] for each in self.run.measurements if each.bench].index(self.bench["bench"]) + 1
        return self.bench.get("label") or f"benchmark {number}"

    @property
    def title(self) -> str:
        return f"{self.name}, {self.label}" if len(self.run.trials) > 1 else self.label


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name
        self.damaged: list[str] = []
        self.settings = {file.parent.name: read_json(file) for file in sorted(folder.glob("*/settings.json"))}
        self.loans, self.audits = (
            {node: found for node in self.settings if (found := read_json(folder / node / name))}
            for name in ("loan.json", "audit.json")
        )
        self.sweeps = list(map(read_json, sorted(folder.glob("sweeps/*/sweep.json"))))
        self.head = next((node for node, each in self.settings.items() if each["host"]["is_head"]), min(self.settings))
        self.launches = {each["launch"]: each for each in self.lines(self.head, recording.LAUNCHES)}
        self.launchers = {each["launch"]: each["nodes"] for each in self.lines(self.head, recording.LAUNCHERS)}

    @cached_property
    def trials(self) -> list[dict[str, Json]]:
        """Each different trial of the loan, in the order in which they came: its settings, by node."""
        found: dict[str, dict[str, Json]] = {}
        for node in sorted(self.settings, key=lambda name: name != self.head):
            for each in (*map(read_json, kept_trials.earlier_files(self.folder / node)), self.settings[node]):
                if (identity := _identity(each["name"], each["trial"])) in found or node == self.head:
                    found.setdefault(identity, {})[node] = each
        return list(found.values())

    def lines(self, node: str, name: str) -> list[Json]:
        """A line that was cut short, by a power cut or a full disk, is counted and left out."""
        path, records = self.folder / node / name, []
        with reading(path):
            lines = whole(path, MOST_BYTES).splitlines() if path.exists() else []
            for line in lines:
                with suppress(ValueError):
                    records.append(_known(path, json.loads(line)))
        if len(records) < len(lines):
            self.damaged.append(f"{len(lines) - len(records)} of the lines of {node}/{name}")
        return records

    def text(self, name: str) -> str:
        path = self.folder / self.head / name
        if not path.is_file():
            return ""
        with opened(path) as stream:
            stream.seek(max(0, path.stat().st_size - MOST_LOG_BYTES))
            return io.TextIOWrapper(io.BytesIO(stream.read(MOST_LOG_BYTES)), errors="replace").read()

    @cached_property
    def telemetry(self) -> dict[str, list[Json]]:
        return {node: self.lines(node, "telemetry.jsonl") for node in self.settings}

    @cached_property
    def measurements(self) -> list[Measurement]:
        """Each benchmark, and for a trial with none, its server's last start. They are in the order of the starts."""
        requests = self.lines(self.head, recording.REQUESTS)

        def of(launch: str, bench: Json, unstarted: Json | None = None) -> Measurement:
            own = [e for e in requests if e["launch"] == launch and e["bench"] in (None, bench.get("bench"))]
            return Measurement(self, self.launches.get(launch, {}), bench, own, unstarted)

        sent, last = {each["bench"] for each in requests}, next(reversed(self.launches), "")
        benches = [each for each in self.lines(self.head, recording.BENCHES) if each["bench"] in sent]
        found = [of(bench.get("launch") or last, bench) for bench in benches]
        if len(self.trials) == 1:
            return found or [of(last, {})]
        starts = [of(launch, {}) for launch in self.launches]
        for settings in (each[self.head] for each in self.trials):
            wanted = _identity(settings["name"], settings["trial"])
            own = [e for e in (*starts, *found) if e.launch and _identity(e.name, e.launch["trial"]) == wanted]
            if not (own and own[-1].bench):
                found.append(own[-1] if own else of("", {}, settings))
        order = {launch: place for place, launch in enumerate(self.launches)}
        return sorted(found, key=lambda each: order.get(each.launch.get("launch"), len(order)))

    @property
    def by_hand(self) -> list[Measurement]:
        """Those that no sweep made."""
        swept = {bench for sweep in self.sweeps for each in sweep["variants"] for bench in each["benches"]}
        return [each for each in self.measurements if each.bench.get("bench") not in swept]

    @property
    def compared(self) -> list[Measurement]:
        """Those by hand, and for a trial that only a sweep has measured, that sweep's baseline."""
        by_hand = self.by_hand
        first = {each.name: each for each in reversed(self.measurements)}
        chosen = [*by_hand, *(each for name, each in first.items() if all(one.name != name for one in by_hand))]
        return [each for each in self.measurements if any(each is one for one in chosen)]

    @property
    def chief(self) -> Measurement:
        """The one that a report leads with: the latest by hand, or else a sweep's baseline. A benchmark comes first."""
        return max(reversed(self.compared), key=lambda each: (bool(each.bench), bool(each.launch)))

    def measurement(self, bench: str) -> Measurement | None:
        return next((each for each in self.measurements if each.bench.get("bench") == bench), None)

    @property
    def is_lab(self) -> bool:
        """By the stand-ins that it ran with, whatever its inventory was called."""
        names = (name for launch in self.launches.values() for name in launch["head_gpus"])
        kernels = (str(each["host"]["env"].get("PYTHONPATH")) for each in self.settings.values())
        return any("stand-in" in name for name in names) or any("/opt/lab/kernels" in each for each in kernels)
