"""The lock: exact files and their hashes. It names no host, so any mirror can serve it."""

import json
import os
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from sublet import paths
from sublet.trial import Runtime
from sublet_node import files, reading
from sublet_node.findings import refusal
from sublet_node.machine.preflight import LEAST_GLIBC
from sublet_node.weights import hashing

# A node's `uname -m`, as conda names it.
PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
MOST_BYTES = 16 << 20


class Package(BaseModel):
    # "installer" is micromamba, and a "blob" is a part of an image. The others name a conda-forge folder or are wheels.
    kind: Literal["installer", "conda", "noarch", "wheel", "blob"]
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
    digest: str | None = Field(default=None, exclude_if=lambda digest: digest is None)  # of an image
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
    return runtime.lock or paths.cache("locks") / f"{files.fingerprint([runtime.asked(), machine])}.json"


def obtain(runtime: Runtime, machine: str) -> Lock:
    path = location(runtime, machine)
    fix = f"Run invoke trial.lock --machine {machine} with this trial."
    if not runtime.lock and (not path.exists() or _rebuilt(runtime, _read(path, fix))):
        _first(runtime, machine).write(path)
    lock = _read(path, fix)
    if lock.wanted != runtime.wanted():
        raise refusal("bad-trial", f"{path} was resolved for other runtime settings: {lock.wanted}", fix)
    if lock.machine != machine:
        raise refusal("bad-trial", f"{path} is for {lock.machine} and the nodes are {machine}", fix)
    if wheel := _rebuilt(runtime, lock):
        raise refusal("bad-trial", f"{wheel} has changed since {path} was resolved", fix)
    return lock


def _read(path: Path, fix: str) -> Lock:
    try:
        return Lock.model_validate_json(reading.whole(path, MOST_BYTES))
    except OSError as error:
        raise refusal("bad-trial", f"The lock {path} cannot be read: {error.strerror}", fix) from error
    except ValidationError as error:
        raise refusal("bad-trial", f"{path} is not a lock of format 1", fix) from error


def default() -> Lock:
    """Of the runtime that trial.init writes. A trial with the same settings gets it without naming it."""
    return _read(paths.home() / "trials/locks/default.json", "Install sublet again.")


def _first(runtime: Runtime, machine: str) -> Lock:
    if ((shipped := default()).wanted, shipped.machine) == (runtime.wanted(), machine):
        return shipped
    from sublet.runtime import resolve  # slow to import, and rarely needed

    return resolve.resolve(runtime, machine)


def _rebuilt(runtime: Runtime, lock: Lock) -> str | None:
    """A wheel file that is no longer the locked one. One that has gone may still be in the cache."""
    locked = {each.file: each.sha256 for each in lock.packages}
    here = (each for each in runtime.wheels() if not each.is_url and os.path.isfile(each.location))
    return next((each.location for each in here if hashing.sha256(each.location) != locked.get(each.file)), None)
