"""Resolves a runtime for Linux nodes, from any controller: Python from conda-forge, the rest as wheels."""

import asyncio
import logging
import re
import subprocess
import tempfile
import tomllib
from collections.abc import Sequence
from datetime import UTC, datetime, time
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import rattler
import uv
from packaging import tags
from packaging.utils import parse_wheel_filename
from rattler.exceptions import GatewayError, InvalidMatchSpecError, SolverError

from sublet import paths
from sublet.runtime import suitability
from sublet.runtime.lock import PLATFORMS, Lock, Package
from sublet.trial import Runtime
from sublet_node.findings import Refusal, refusal
from sublet_node.machine.preflight import LEAST_GLIBC, OLDEST_GLIBC

GLIBC_MINOR = OLDEST_GLIBC[1]


def resolve(runtime: Runtime, machine: str) -> Lock:
    if machine not in PLATFORMS:
        raise refusal("bad-argument", f"No runtime exists for {machine}", f"Use {' or '.join(PLATFORMS)}.")
    base = [f"python=={runtime.python}", "uv"]
    conda = _conda(runtime, machine, [*base, *runtime.conda])
    conda_base = {record.file_name for record in _conda(runtime, machine, base, pinned=conda)}
    [installer] = [r for r in _conda(runtime, machine, ["micromamba"]) if r.name.normalized == "micromamba"]

    wheels = _wheels(runtime, machine, [*runtime.engine.requirements(runtime.releases()), *runtime.packages])
    pins = [f"{each['name']}=={each['version']}" for each in wheels]
    for_ray = _wheels(runtime, machine, ["ray[default]"], constraints=pins) if runtime.ray else []
    wheels_base = {each["name"] for each in for_ray}

    packages = [_from_conda(installer, kind="installer")]
    packages += [_from_conda(record, gpu_only=record.file_name not in conda_base) for record in conda]
    packages += [_best_wheel(each, runtime, machine, each["name"] not in wheels_base) for each in wheels]
    lock = Lock(wanted=runtime.wanted(), machine=machine, packages=packages)
    if finding := suitability.without_cuda(lock):  # The lock still serves a node that has a CUDA build of its own.
        logging.getLogger(__name__).warning("Warning: %s", finding)
    return lock


def urls(lock: Lock, packages: Sequence[Package]) -> dict[str, str]:
    """Where each locked file is today, by file name."""
    channel = rattler.Channel("conda-forge").base_url.rstrip("/")
    found = {
        each.file: f"{channel}/{'noarch' if each.kind == 'noarch' else PLATFORMS[lock.machine]}/{each.file}"
        for each in packages
        if each.kind != "wheel"
    }
    pins = [f"{each.name}=={each.version}" for each in packages if each.kind == "wheel"]
    if pins:
        for project in _wheels(Runtime.model_validate(lock.wanted), lock.machine, pins, alone=True):
            found.update({_file_name(wheel): wheel["url"] for wheel in project["wheels"]})
    return found


def _unresolved(detail: str) -> Refusal:
    return refusal(
        "runtime-failed",
        f"The runtime cannot be resolved: {detail.strip()}",
        "Check the releases under runtime, and that the controller reaches conda-forge and a Python index.",
    )


def _cutoff(runtime: Runtime) -> datetime | None:
    return datetime.combine(runtime.as_of, time(23, 59, 59), UTC) if runtime.as_of else None


def _conda(
    runtime: Runtime, machine: str, specs: list[str], pinned: Sequence[rattler.RepoDataRecord] = ()
) -> list[rattler.RepoDataRecord]:
    system = {"__unix": "0", "__linux": "5.4", "__glibc": f"2.{GLIBC_MINOR}"}
    platforms: list[Any] = [PLATFORMS[machine], "noarch"]
    build = rattler.BuildString("0")
    solving = rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=paths.cache("repodata")),
        platforms=platforms,
        pinned_packages=pinned,
        exclude_newer=_cutoff(runtime),
        virtual_packages=[
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), build)
            for name, version in system.items()
        ],
    )
    try:
        records = asyncio.run(solving)
    except (GatewayError, InvalidMatchSpecError, SolverError) as error:
        raise _unresolved(str(error)) from error
    # The installer links packages in the order given, and noarch ones need Python first.
    ordered: list[Any] = rattler.PackageRecord.sort_topologically(list(records))
    by_name = {record.name.normalized: record for record in records}
    return [by_name[record.name.normalized] for record in ordered]


def _from_conda(record: rattler.RepoDataRecord, **overrides: Any) -> Package:
    fields = {
        "kind": "noarch" if record.subdir == "noarch" else "conda",
        "name": record.name.normalized,
        "version": str(record.version),
        "file": record.file_name,
        "size": record.size,
        "sha256": (record.sha256 or b"").hex(),
    }
    needs = re.search(r"__glibc >=(\d+)\.(\d+)", " ".join(record.depends))
    if needs and (glibc := (int(needs[1]), int(needs[2]))) > LEAST_GLIBC:
        overrides["glibc"] = glibc
    return Package.model_validate(fields | overrides)


def _wheels(
    runtime: Runtime, machine: str, wanted: list[str], constraints: Sequence[str] = (), alone: bool = False
) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        for name, lines in (("wanted", wanted), ("constraints", constraints), ("without", runtime.without)):
            Path(scratch, f"{name}.txt").write_text("\n".join(lines))
        command = [uv.find_uv_bin(), "pip", "compile", "wanted.txt", "--quiet", "--system-certs"]
        command += ["--constraints=constraints.txt", "--excludes=without.txt", "--format=pylock.toml"]
        command += [f"--python-version={runtime.python}", "--only-binary=:all:", "--no-python-downloads"]
        command += [
            f"--python-platform={machine}-manylinux_2_{GLIBC_MINOR}",
            f"--cache-dir={paths.cache('uv')}",
        ]
        if cutoff := _cutoff(runtime):
            command.append(f"--exclude-newer={cutoff.isoformat()}")
        if alone:
            command.append("--no-deps")
        try:
            done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False, timeout=3600)
        except subprocess.TimeoutExpired as error:
            raise _unresolved("uv had not finished after an hour") from error
    if done.returncode:
        raise _unresolved(done.stderr)
    projects: list[dict[str, Any]] = tomllib.loads(done.stdout).get("packages", [])
    return projects


def _file_name(wheel: dict[str, Any]) -> str:
    return str(wheel.get("name") or unquote(wheel["url"].rsplit("/", 1)[-1]))


def _best_wheel(project: dict[str, Any], runtime: Runtime, machine: str, gpu_only: bool) -> Package:
    python = tuple(int(part) for part in runtime.python.split(".")[:2])
    # The newest comes last, so that RHEL 9, with 2.34, is shut out only by a project that has no other wheel.
    newest, *older = (f"manylinux_2_{minor}" for minor in range(GLIBC_MINOR, 4, -1))
    platforms = [f"{each}_{machine}" for each in (*older, "manylinux2014", "manylinux2010", "manylinux1", newest)]
    interpreter = "cp{}{}".format(*python)
    preferred = [
        *tags.cpython_tags(python, [interpreter], platforms),
        *tags.compatible_tags(python, interpreter, platforms),
    ]
    by_tag = {tag: each for each in project["wheels"] for tag in parse_wheel_filename(_file_name(each))[3]}
    wheel = next((by_tag[tag] for tag in preferred if tag in by_tag), None)
    if wheel is None or "sha256" not in wheel.get("hashes", {}):
        raise _unresolved(f"the index has no hashed wheel of {project['name']} for {machine}")
    return Package(
        kind="wheel",
        name=project["name"],
        version=project["version"],
        file=_file_name(wheel),
        size=wheel.get("size", 0),
        sha256=wheel["hashes"]["sha256"],
        gpu_only=gpu_only,
    )
