"""The memory that vLLM logged in earlier starts of a model, from the run directories."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from sublet import paths
from sublet.loan import failure
from sublet.measure import runs
from sublet.plan.machines import Machine
from sublet.trial import Trial
from sublet_node.findings import Refusal
from sublet_node.records import Json
from sublet_node.serving import logs

MOST_RUNS = 5


@dataclass(frozen=True)
class Start:
    run: str
    trial: Trial  # with what `auto` came to
    lines: Sequence[str]


def starts(trial: Trial, machines: Sequence[Machine]) -> list[Start]:
    """Of that model and release on those GPUs, the latest first. One that failed has often logged the most."""
    found: list[Start] = []
    for folder in sorted({file.parents[1] for file in paths.runs().glob("*/*/settings.json")}, reverse=True):
        # A damaged run is its report's to explain.
        with suppress(Refusal, ValidationError), runs.reading(folder):
            if _had_these_gpus(run := runs.Run(folder), machines):
                found += _of_run(run, trial)
        if len({each.run for each in found}) == MOST_RUNS:
            break
    return found


def _had_these_gpus(run: runs.Run, machines: Sequence[Machine]) -> bool:
    """A card may have been swapped since. Only the head's are on record by name."""
    lent = {node: sorted(each["host"]["gpus"]) for node, each in run.settings.items() if each["host"]["gpus"]}
    then = {name for launch in run.launches.values() for name in launch["head_gpus"]}
    now = {gpu.name for machine in machines if machine.is_head for gpu in machine.gpus if gpu.name}
    is_lent = all(lent.get(each.name) == [gpu.index for gpu in each.gpus] for each in machines)
    return is_lent and (not then or now <= then)


def _of_run(run: runs.Run, trial: Trial) -> Iterator[Start]:
    def is_alike(settings: Json) -> bool:
        other = Trial.model_validate({**settings, "smoke": None})
        return (other.model, other.runtime.release) == (trial.model, trial.runtime.release)

    def start(launch: Json, lines: Sequence[str]) -> Iterator[Start]:
        if any(_FIGURES["weights"].search(line) for line in lines):
            yield Start(run.name, Trial.model_validate({**runs.as_launched(launch), "smoke": None}), lines)

    # The logs and the script are those of the last start, which may have failed before it counted as a launch.
    script, failed = run.text("serve.sh"), runs.read_json(run.folder / failure.FILE)
    known = [each["trial"] for each in run.launches.values() if each["script"] == script]
    known += [failed["settings"]] if failed.get("step") == "serve" and _has_died(failed) else []
    if known and is_alike(known[0]):
        yield from start({"trial": known[0], "script": script}, list(_last_lines(run.folder)))
    for launch in (each for each in reversed(run.launches.values()) if is_alike(each["trial"])):
        others = (each for own in run.launchers.get(launch["launch"], {}).values() for each in own)
        yield from start(launch, [line for each in (launch, *others) for line in each.get("memory_lines", [])])


def _has_died(failed: Json) -> bool:
    """A refusal before the start leaves an earlier server's script and log."""
    return any(each["id"] in ("gpu-short", "server-failed", "ram-short") for each in failed["findings"])


def _last_lines(folder: Path) -> Iterator[str]:
    for log in sorted(folder.glob("*/serve*.log")):
        yield from (line for line in logs.from_start(str(log)) if any(each.search(line) for each in _FIGURES.values()))


_FIGURES = {
    "weights": re.compile(r"Model loading took (\d+\.?\d*) GiB"),
    "left": re.compile(r"Available KV cache memory: (-?\d+\.?\d*) GiB"),
    "requests": re.compile(r"Maximum concurrency for [\d,]+ tokens per request: (\d+\.?\d*)x"),
    "request": re.compile(r"\((\d+\.?\d*) GiB KV cache is needed"),
}
_STAGE, _ADDRESS = re.compile(r"\(Worker\w*_PP(\d+)"), re.compile(r"\bip=([\d.]+)")


def figures(lines: Sequence[str], stages_at: Mapping[str, Sequence[int]]) -> dict[str, dict[int, float]]:
    """By name and stage. `stages_at` has each node's stages by its address, and the head's under "".

    Most releases log only on a node's first rank. Where several of a node's stages have and none says which it is,
    their lines are left out.
    """
    found: dict[str, dict[int, float]] = {name: {} for name in _FIGURES}
    for name, pattern in _FIGURES.items():
        unplaced: dict[str, list[float]] = {}
        for line, said in ((line, said) for line in dict.fromkeys(lines) if (said := pattern.search(line))):
            if stage := _STAGE.search(line):
                found[name].setdefault(int(stage[1]), float(said[1]))
            else:
                unplaced.setdefault(at[1] if (at := _ADDRESS.search(line)) else "", []).append(float(said[1]))
        for address, values in unplaced.items():
            stages = stages_at.get(address, stages_at.get("other", ()))
            if stages and 1 in (len(stages), len(values)):
                found[name].setdefault(stages[0], values[0])
    return found
