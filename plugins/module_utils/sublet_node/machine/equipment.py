"""What a GPU run needs of a node and a CPU run would never miss: the driver, compilers, devices and PCIe links."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import system
from ..findings import Finding
from ..records import Host
from . import gpus, hardware

DEVICES, PCI = "/dev", "/sys/bus/pci/devices"
# By CUDA's major release. Minor releases are compatible.
OLDEST_DRIVER = {12: 525, 13: 580}
# By compute capability: the first that a GPU's reaches counts.
OLDEST_NVCC = {
    (12, 1): (12, 9),
    (12, 0): (12, 8),
    (11, 0): (13, 0),
    (10, 3): (12, 9),
    (10, 0): (12, 8),
    (9, 0): (12, 0),
}
# From this capability on, vLLM's attention kernels come as PTX, which the driver must be new enough to compile.
FIRST_WITH_PTX = 10

Settings = dict[str, Any]


def findings(host: Host, wanted: Settings) -> Iterator[Finding]:
    """`wanted` has `cuda`, a major release; `nvcc_on`, the capabilities that need it; and a fix for each compiler.

    It may have `ptx_driver`, the oldest that compiles the engine's PTX; and `sampler_fix`, if any nvcc will be used.
    """
    lent, engine = _lent(host), wanted.get("engine", "vLLM")
    yield from _driver(lent, wanted["cuda"], engine, wanted.get("ptx_driver") or 0)
    search = ":".join(filter(None, [*wanted["path"], f"{host['cuda_home']}/bin", system.SEARCH_PATH]))
    attending = [gpu for gpu in lent if gpu["capability"] in wanted["nvcc_on"]]
    compiling = attending or [gpu for gpu in lent if wanted.get("sampler_fix") and os.path.exists(_nvcc(host))]
    capabilities = {(gpu["capability"] or 0, gpu["minor"] or 0) for gpu in compiling}
    chosen = host["env"].get("CC")
    for names in [(str(chosen),) if chosen else ("gcc", "clang"), *([("g++",)] if capabilities else [])]:
        if wanted.get("compiles", True) and not any(shutil.which(name, path=search) for name in names):
            message = f"There is no {' or '.join(names)}, and {engine} compiles kernels as it starts"
            yield Finding("compiler-missing", message, wanted["c_fix"])
    if capabilities and (problem := _nvcc_problem(host, max(capabilities))):
        fix = wanted["nvcc_fix"] if attending else wanted["sampler_fix"]
        yield Finding("compiler-missing", f"FlashInfer needs nvcc, but {problem}", fix)
    yield from _devices(host)


def _lent(host: Host) -> list[dict[str, Any]]:
    with suppress(OSError):
        return [{"index": index, **gpu} for index, gpu in gpus.details().items() if index in host["gpus"]]
    return []


def _driver(lent: list[dict[str, Any]], cuda: int, engine: str, for_ptx: int) -> Iterator[Finding]:
    oldest, why = OLDEST_DRIVER[cuda], f"is built for CUDA {cuda}, which needs"
    if for_ptx > oldest and any((gpu["capability"] or 0) >= FIRST_WITH_PTX for gpu in lent):
        oldest, why = for_ptx, "leaves the driver to compile kernels for these GPUs, which needs"
    for driver in {gpu["driver"] for gpu in lent if gpu["driver"]}:
        if int(driver.partition(".")[0]) < oldest:
            message = f"The driver is {driver}; the trial's {engine} {why} {oldest}"
            yield Finding("driver-old", message, f"Have the driver upgraded, or use an earlier {engine}.")


def unusable_modes(host: Host) -> Iterator[Finding]:
    fix = "Lend another GPU, or ask the owner to change that."
    with suppress(OSError):
        for index, mode in ((index, mode) for index, mode in gpus.modes().items() if index in host["gpus"]):
            if mode["mig"] == "Enabled":
                yield Finding("gpu-mode", f"GPU {index} is split by MIG, so a worker would get only one slice", fix)
            elif mode["compute"] == "Prohibited":
                yield Finding("gpu-mode", f"GPU {index} has the compute mode Prohibited", fix)
            elif mode["compute"].startswith("Exclusive"):
                message = f"GPU {index} has the compute mode {mode['compute']}, so it admits one process at a time"
                yield Finding("gpu-mode", message, "Nothing, if only residents use it.", stops=False)


def _nvcc(host: Host) -> str:
    return f"{host['env'].get('CUDA_HOME', host['cuda_home'])}/bin/nvcc"


def _nvcc_problem(host: Host, capability: tuple[int, int]) -> str | None:
    nvcc, oldest = _nvcc(host), next((needs for least, needs in OLDEST_NVCC.items() if capability >= least), (0, 0))
    done = system.run([nvcc, "--version"], **system.as_user(host["user"]))
    if not (release := re.search(r"release (\d+)\.(\d+)", done.stdout)):
        return f"{nvcc} does not run: {system.complaint(done)}" if os.path.exists(nvcc) else f"there is no {nvcc}"
    if (int(release[1]), int(release[2])) < oldest:
        return f"{nvcc} is {release[0]}, and these GPUs need {oldest[0]}.{oldest[1]}"
    return None


def _devices(host: Host) -> Iterator[Finding]:
    """CUDA makes those that do not exist yet. A device's number need not be its GPU's index, so all are tried."""
    paths = sorted(str(path) for path in Path(DEVICES).glob("nvidia*") if re.search(r"a(\d+|ctl|-uvm)$", path.name))
    test = 'for each; do [ -r "$each" ] && [ -w "$each" ] || echo "$each"; done'
    closed = paths and system.run(["sh", "-c", test, "-", *paths], **system.as_user(host["user"])).stdout.split()
    cards = [path for path in paths if path[-1].isdecimal()]
    if closed and (set(closed) - set(cards) or len(set(cards) - set(closed)) < len(host["gpus"])):
        fix = "Ask the owner to give those devices a group other than root, with read and write access."
        yield Finding("serving-user", f"{host['user']} cannot open {', '.join(closed)}", fix)


def narrow_links(host: Host) -> Iterator[Finding]:
    folders = {f"GPU {gpu['index']}": Path(PCI, gpu["bus"]) for gpu in _lent(host) if gpu["bus"]}
    folders[host["fabric_interface"]] = Path(hardware.INTERFACES, host["fabric_interface"], "device")
    for name, folder in folders.items():
        with suppress(OSError, ValueError):
            now, most = (int((folder / f"{which}_link_width").read_text()) for which in ("current", "max"))
            if 0 < now < most < 255:  # 255 stands for unknown.
                idle = "; an idle GPU's link may widen under load" * (name != host["fabric_interface"])
                message = f"{name} runs at PCIe x{now}, and is made for x{most}{idle}"
                yield Finding("pcie-narrow", message, "It works, more slowly. Another slot may have all its lanes.")
