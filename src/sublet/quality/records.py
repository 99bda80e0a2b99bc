"""Recordings and comparisons, as files in a run directory's quality/."""

import json
import os
from pathlib import Path

from sublet import paths
from sublet.measure import runs
from sublet_node import files
from sublet_node.findings import refusal
from sublet_node.records import Json

FORMAT, FOLDER = 1, "quality"
# A recording's own. All its other keys are a comparison's too.
_BULK = ("tokenizer", "cases")


def write(run: Path, found: Json) -> Path:
    """Numbered, so that the latest comes last."""
    number = 1 + max((int(each.name[:4]) for each in _files(run)), default=0)
    path = run / FOLDER / f"{number:04}-{'recording' if 'cases' in found else 'comparison'}.json"
    try:
        run.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        files.replace(str(path), json.dumps({"format": FORMAT, **found}).encode(), 0o644)
    except OSError as error:
        raise refusal("disk-space", f"The probabilities cannot be kept: {error}", "Make room there.") from error
    return path


def _files(run: Path, kind: str = "*") -> list[Path]:
    return sorted(run.glob(f"{FOLDER}/[0-9][0-9][0-9][0-9]-{kind}.json"))


def find(given: str) -> Path:
    """A recording, or the latest of a run that is named by its folder or its loan."""
    named = Path(os.path.expanduser(given)).absolute()
    found = [named] if named.is_file() else _files(named, "recording") or _files(paths.runs() / given, "recording")
    if not (given and found):
        fix = "Run invoke trial.quality while the trial that you trust is serving, and give that run."
        raise refusal("bad-argument", f"{given!r} is no recording, and no run that has one", fix)
    read(found[-1])
    return found[-1]


def read(path: Path) -> Json:
    found = runs.read_json(path)
    if not all(key in found for key in (*_BULK, "noise", "name")):
        raise refusal("bad-argument", f"{path} is not a recording", "Give a file named like 0001-recording.json.")
    return found


def summary(path: Path) -> Json:
    return {**{key: value for key, value in runs.read_json(path).items() if key not in _BULK}, "file": str(path)}


def of_run(run: Path) -> list[Json]:
    return list(map(summary, _files(run)))
