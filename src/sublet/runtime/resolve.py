"""Resolves a runtime for Linux nodes, from any controller: Python from conda-forge, the rest as wheels."""

import asyncio
import json
import logging
import os
import re
import subprocess
import tempfile
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, time
from itertools import filterfalse
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import rattler
import uv
from packaging import tags
from packaging.utils import parse_wheel_filename
from rattler.exceptions import GatewayError, InvalidMatchSpecError, SolverError

from sublet import paths, wording
from sublet.runtime import fetch, images, suitability
from sublet.runtime.lock import PLATFORMS, Lock, Package
from sublet.trial import Runtime, builds
from sublet_node.findings import Refusal, refusal
from sublet_node.machine.preflight import LEAST_GLIBC, OLDEST_GLIBC
from sublet_node.weights import hashing

GLIBC_MINOR = OLDEST_GLIBC[1]


def resolve(runtime: Runtime, machine: str) -> Lock:
    if machine not in PLATFORMS:
        raise refusal("bad-argument", f"No runtime exists for {machine}", f"Use {' or '.join(PLATFORMS)}.")
    if runtime.image:
        return images.resolve(runtime, machine)
    own = {each.name: _take_in(each) for each in runtime.wheels()}
    given = [f"{each.name}{each.extras} @ {own[each.name].as_uri()}" for each in runtime.wheels()]
    base = [f"python=={runtime.python}", "uv"]
    conda = _with_the_engine(runtime, machine, [*base, *runtime.conda])
    conda_base = {record.file_name for record in _conda(runtime, machine, base, pinned=conda)}
    [installer] = [r for r in _conda(runtime, machine, ["micromamba"]) if r.name.normalized == "micromamba"]

    wanted = [*runtime.engine.requirements(runtime.releases()), *filterfalse(builds.is_build, runtime.packages)]
    wheels = _wheels(runtime, machine, [*wanted, *given], overrides=given) if wanted or given else []
    pins = [f"{each['name']}=={each['version']}" for each in wheels if each["name"] not in own]
    for_ray = _wheels(runtime, machine, ["ray[default]"], constraints=pins, overrides=given) if runtime.ray else []
    wheels_base = {each["name"] for each in for_ray}

    packages = [_from_conda(installer, kind="installer")]
    packages += [_from_conda(record, gpu_only=record.file_name not in conda_base) for record in conda]
    for project in wheels:
        found = _of_file(own[project["name"]]) if project["name"] in own else _best_wheel(project, runtime, machine)
        packages.append(found.model_copy(update={"gpu_only": found.name not in wheels_base}))
    lock = Lock(wanted=runtime.wanted(), machine=machine, packages=packages)
    if finding := suitability.without_cuda(lock):  # The lock still serves a node that has a CUDA build of its own.
        logging.getLogger(__name__).warning("Warning: %s", wording.finding(finding))
    if finding := suitability.cpu_only_server(lock):
        logging.getLogger(__name__).warning("Warning: %s", wording.finding(finding))
    return lock


def urls(lock: Lock, packages: Sequence[Package], runtime: Runtime | None = None) -> dict[str, str]:
    """Where each locked file is today, by file name."""
    runtime = runtime or Runtime.model_validate(lock.wanted)
    channel = rattler.Channel("conda-forge").base_url.rstrip("/")
    found = {
        each.file: f"{channel}/{'noarch' if each.kind == 'noarch' else PLATFORMS[lock.machine]}/{each.file}"
        for each in packages
        if each.kind != "wheel"
    }
    found |= {each.file: each.location for each in runtime.wheels()}
    pins = [f"{each.name}=={each.version}" for each in packages if each.file not in found]
    if pins:
        for project in _wheels(runtime, lock.machine, pins, alone=True):
            found.update({_file_name(wheel): wheel["url"] for wheel in project["wheels"]})
    return found


def _take_in(build: builds.Build) -> Path:
    if not build.is_url and not os.path.isfile(build.location):
        raise refusal(
            "bad-trial", f"There is no wheel {build.location}", "A relative path is taken from the trial file's folder."
        )
    return fetch.take_in(build.location, build.file, build.sha256)


def _of_file(path: Path) -> Package:
    name, version, _, _ = parse_wheel_filename(path.name)
    size, sha256 = path.stat().st_size, hashing.sha256(str(path))
    return Package(kind="wheel", name=name, version=str(version), file=path.name, size=size, sha256=sha256)


def _unresolved(detail: str) -> Refusal:
    return refusal(
        "runtime-failed",
        f"The runtime cannot be resolved: {detail.strip()}",
        "Check the releases under runtime, and that the controller reaches conda-forge and a Python index.",
    )


def _cutoff(runtime: Runtime) -> datetime | None:
    return datetime.combine(runtime.as_of, time(23, 59, 59), UTC) if runtime.as_of else None


def _with_the_engine(runtime: Runtime, machine: str, specs: list[str]) -> list[rattler.RepoDataRecord]:
    *preferred, last = runtime.engine.conda_choices(runtime.release)
    for choice in preferred:
        with suppress(Refusal):
            return _conda(runtime, machine, [*specs, *choice], with_cuda=True)
    return _conda(runtime, machine, [*specs, *last])


def _conda(
    runtime: Runtime,
    machine: str,
    specs: list[str],
    pinned: Sequence[rattler.RepoDataRecord] = (),
    with_cuda: bool = False,
) -> list[rattler.RepoDataRecord]:
    system = {"__unix": "0", "__linux": "5.4", "__glibc": f"2.{GLIBC_MINOR}"} | (
        {"__cuda": "12.9"} if with_cuda else {}
    )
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
    runtime: Runtime,
    machine: str,
    wanted: list[str],
    constraints: Sequence[str] = (),
    overrides: Sequence[str] = (),
    alone: bool = False,
) -> list[dict[str, Any]]:
    """`overrides` are the trial's own wheels, which win over what other packages ask for."""
    lists = {"wanted": wanted, "constraints": constraints, "overrides": overrides, "without": runtime.without}
    with tempfile.TemporaryDirectory() as scratch:
        for name, lines in lists.items():
            Path(scratch, f"{name}.txt").write_text("\n".join(lines))
        # as_of cannot apply to these: a nightly is newer, and few such indexes say when a file was made.
        indexes = (f"[[index]]\nurl = {json.dumps(url)}\nexclude-newer = false\n" for url in runtime.indexes)
        Path(scratch, "uv.toml").write_text("".join(indexes))
        command = [uv.find_uv_bin(), "pip", "compile", "wanted.txt", "--quiet", "--system-certs"]
        command += ["--constraints=constraints.txt", "--excludes=without.txt", "--format=pylock.toml"]
        command += [f"--python-version={runtime.python}", "--only-binary=:all:", "--no-python-downloads"]
        command += [
            f"--python-platform={machine}-manylinux_2_{GLIBC_MINOR}",
            f"--cache-dir={paths.cache('uv')}",
        ]
        command += ["--overrides=overrides.txt", *["--index-strategy=unsafe-first-match"] * bool(runtime.indexes)]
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


def _best_wheel(project: dict[str, Any], runtime: Runtime, machine: str) -> Package:
    python = tuple(int(part) for part in str(runtime.python).split(".")[:2])
    # The newest comes last, so that RHEL 9, with 2.34, is shut out only by a project that has no other wheel.
    newest, *older = (f"manylinux_2_{minor}" for minor in range(GLIBC_MINOR, 4, -1))
    systems = (*older, "manylinux2014", "manylinux2010", "manylinux1", newest, "linux")
    platforms = [f"{each}_{machine}" for each in systems]
    interpreter = "cp{}{}".format(*python)
    preferred = [
        *tags.cpython_tags(python, [interpreter], platforms),
        *tags.compatible_tags(python, interpreter, platforms),
    ]
    by_tag = {tag: each for each in project["wheels"] for tag in parse_wheel_filename(_file_name(each))[3]}
    wheel = next((by_tag[tag] for tag in preferred if tag in by_tag), None)
    if wheel is None:
        raise _unresolved(f"the index has no wheel of {project['name']} for {machine}")
    if "sha256" not in wheel.get("hashes", {}):
        return _of_file(fetch.take_in(wheel["url"], _file_name(wheel)))
    return Package(
        kind="wheel",
        name=project["name"],
        version=project["version"],
        file=_file_name(wheel),
        size=wheel.get("size", 0),
        sha256=wheel["hashes"]["sha256"],
    )
