"""Reads a run directory. Any file may be absent: the loan may be open, cut short, or from an earlier release."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sublet import engines, paths
from sublet.measure import figures, planned
from sublet_node.bench import recording
from sublet_node.findings import refusal
from sublet_node.reading import opened, whole

Json = dict[str, Any]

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


@dataclass(frozen=True)
class Measurement:
    """One benchmark with its server's cold request; or that request alone."""

    run: "Run"
    launch: Json
    bench: Json
    requests: list[Json]

    @cached_property
    def phases(self) -> dict[str, Json]:
        return figures.of(self.requests)

    @property
    def trial(self) -> Json:
        return planned.as_launched(self.launch) if self.launch else self.run.settings[self.run.head]["trial"]

    @property
    def sequences_flag(self) -> str:
        return engines.known()[self.trial.get("engine", engines.DEFAULT)].sequences_flag

    @property
    def waiting_streams(self) -> int:
        most, streams = self.trial["serve"].get(self.sequences_flag), self.phases.get("load", {}).get("streams", 0)
        return int(max(0, streams - most)) if isinstance(most, int) else 0

    @property
    def label(self) -> str:
        number = [each.bench.get("bench") for each in self.run.measurements].index(self.bench.get("bench")) + 1
        return self.bench.get("label") or (f"benchmark {number}" if self.bench else "no benchmark")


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
        requests, found = self.lines(self.head, recording.REQUESTS), []
        sent = {each["bench"] for each in requests}
        benches = [each for each in self.lines(self.head, recording.BENCHES) if each["bench"] in sent]
        for bench in benches or [{}]:
            launch = bench.get("launch") or next(reversed(self.launches), "")
            own = [
                each for each in requests if each["launch"] == launch and each["bench"] in (None, bench.get("bench"))
            ]
            found.append(Measurement(self, self.launches.get(launch, {}), bench, own))
        return found

    @property
    def by_hand(self) -> list[Measurement]:
        """Those that no sweep made."""
        swept = {bench for sweep in self.sweeps for each in sweep["variants"] for bench in each["benches"]}
        return [each for each in self.measurements if each.bench.get("bench") not in swept]

    @property
    def chief(self) -> Measurement:
        """The one that a report leads with: the latest by hand, or else a sweep's baseline."""
        return self.by_hand[-1] if self.by_hand else self.measurements[0]

    def measurement(self, bench: str) -> Measurement | None:
        return next((each for each in self.measurements if each.bench.get("bench") == bench), None)

    @property
    def is_lab(self) -> bool:
        """By the stand-ins that it ran with, whatever its inventory was called."""
        names = (name for launch in self.launches.values() for name in launch["head_gpus"])
        kernels = (str(each["host"]["env"].get("PYTHONPATH")) for each in self.settings.values())
        return any("stand-in" in name for name in names) or any("/opt/lab/kernels" in each for each in kernels)
