"""The lock: exact files and their hashes. It names no host, so any mirror can serve it."""

import json
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from sublet import paths
from sublet.trial import Runtime
from sublet_node import files, reading
from sublet_node.findings import refusal
from sublet_node.machine.preflight import LEAST_GLIBC

# A node's `uname -m`, as conda names it.
PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
MOST_BYTES = 16 << 20


class Package(BaseModel):
    # "installer" is micromamba; the others name the conda-forge folder or are wheels.
    kind: Literal["installer", "conda", "noarch", "wheel"]
    name: str
    version: str
    file: str
    size: int
    sha256: str
    gpu_only: bool = False
    glibc: tuple[int, int] | None = None  # what a conda package needs, if that is more than any runtime does

    def oldest_glibc(self) -> tuple[int, int]:
        """A wheel says so in its name, and fits any of the systems that it names."""
        named = [(int(major), int(minor)) for major, minor in re.findall(r"manylinux_(\d+)_(\d+)", self.file)]
        return max(LEAST_GLIBC, self.glibc or min(named, default=LEAST_GLIBC))


class Lock(BaseModel):
    format: Literal[1] = 1
    wanted: dict[str, Any]
    machine: str
    packages: list[Package]

    def for_node(self, gpu: bool) -> list[Package]:
        return [package for package in self.packages if gpu or not package.gpu_only]

    def write(self, path: Path) -> None:
        """One package to a line, so that a diff reads well."""
        rows = ",\n".join(json.dumps(each.model_dump(exclude_defaults=True)) for each in self.packages)
        head = json.dumps(self.model_dump(exclude={"packages"}))[:-1]
        path.parent.mkdir(parents=True, exist_ok=True)
        files.replace(str(path.resolve()), f'{head}, "packages": [\n{rows}\n]}}\n'.encode(), 0o644)


def location(runtime: Runtime, machine: str) -> Path:
    """The trial's own lock, or the one that this controller keeps for a trial that names none."""
    return runtime.lock or paths.cache("locks") / f"{files.fingerprint([runtime.wanted(), machine])}.json"


def obtain(runtime: Runtime, machine: str) -> Lock:
    path = location(runtime, machine)
    if not runtime.lock and not path.exists():
        from sublet.runtime import resolve  # slow to import, and rarely needed

        resolve.resolve(runtime, machine).write(path)
    fix = f"Run invoke trial.lock --machine {machine} with this trial."
    try:
        lock = Lock.model_validate_json(reading.whole(path, MOST_BYTES))
    except OSError as error:
        raise refusal("bad-trial", f"The lock {path} cannot be read: {error.strerror}", fix) from error
    except ValidationError as error:
        raise refusal("bad-trial", f"{path} is not a lock of format 1", fix) from error
    if lock.wanted != runtime.wanted():
        raise refusal("bad-trial", f"{path} was resolved for other runtime settings: {lock.wanted}", fix)
    if lock.machine != machine:
        raise refusal("bad-trial", f"{path} is for {lock.machine} and the nodes are {machine}", fix)
    return lock
