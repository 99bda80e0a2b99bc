"""A bringup with nothing to do: the same request as the last one, on nodes that are as that one left them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sublet import trial as trials
from sublet.launch import context
from sublet.launch.fleet import Fleet
from sublet.playing import inventory_files, results, runner
from sublet.runtime import lock
from sublet_node import files
from sublet_node.findings import Refusal

NEEDS = ["runtime", "stage", "lease", "ray", "environment", "fabric", "patch"]


def inputs(inventory: Path, fleet: Fleet, path: Path) -> str:
    """What the server's own fingerprint leaves out. The inventory's files are here for the roles' own variables."""
    trial = trials.load(path)
    locks = sorted({lock.location(trial.runtime, node.facts["machine"]) for node in fleet})
    wheels = (Path(each.location) for each in trial.runtime.wheels() if not each.is_url)
    named = [*(file for file, _ in inventory_files.of(inventory)), *locks, *wheels]
    hosts = {node.name: node.host for node in fleet}
    return files.fingerprint([context.operator(), str(path), trial.model_dump(mode="json"), hosts, [*_stamps(named)]])


def _stamps(named: list[Path]) -> Iterator[list[int]]:
    for file in named:
        with suppress(OSError):
            yield files.stamp(str(file))


def seems_so(inspected: runner.Run, fleet: Fleet, path: Path, wanted: str) -> bool:
    """Whatever is in doubt here is left for the steps to report or to put right."""
    noted = results.settled(inspected)
    for node in fleet:
        loan = node.facts["loan"] or {}
        is_busy = node.facts["claim"] or any(map(loan.get, ("fuse", "floating", "trouble", "ending", "damage")))
        if noted.get(node.name) != wanted or is_busy:
            return False
    request = context.Request(str(path), "", "", NEEDS, borrowing=True, strict=True, check_mode=False)
    try:
        found = [context.for_node(node.name, fleet, request) for node in fleet]
    except Refusal:
        return False
    return all(each["server_is_current"] and not each["rearm"] for each in found)


def is_serving(run: runner.Run) -> bool:
    return not (run.findings or run.changed) and any(each.get("answer") for each in results.server(run).values())
