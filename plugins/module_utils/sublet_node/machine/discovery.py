"""A node as a newcomer's inventory would describe it. Reads only, and runs nothing that it finds."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import system
from ..residents import occupants
from . import hardware

# Where environments are usually kept. A walk of the whole disk could take hours.
_PLACES = ("/opt", "/srv", "/data", "/usr/local", "/root", "/home/*")
_BELOW = ("*", ".*", "*/*", "*/.venv", "*/envs/*", ".conda/envs/*", ".virtualenvs/*")
_PACKAGES = ("ray", "vllm", "torch")
_LOCAL_BRIDGES = re.compile(r"lo$|docker|br-|virbr|veth|cni|podman|lx[cd]br")
_DISKS = ("ext4", "xfs", "btrfs", "zfs", "f2fs")


def describe() -> dict[str, Any]:
    found = hardware.gpus_and_links()
    in_use = [str(Path(program).parent.parent) for program in occupants.programs()] if found["gpus"] else []
    usual = (each for place in _PLACES for below in _BELOW for each in glob.glob(f"{place}/{below}"))
    return {
        **found,
        "ram": system.total_ram(),
        "networks": list(networks()),
        "environments": environments([*in_use, *usual]),
        "disks": disks(),
        "occupants": occupants.find() if found["gpus"] else [],
    }


def _ip(*words: str) -> Any:
    return json.loads(system.run(["ip", "-json", "-4", *words]).stdout or "[]")


def networks() -> Iterator[dict[str, Any]]:
    """By each interface's first address, which is the one that a trial uses."""
    routed = {route.get("dev") for route in _ip("route", "show", "default")}
    for link in _ip("address", "show", "up"):
        if link.get("addr_info") and "NO-CARRIER" not in link["flags"] and not _LOCAL_BRIDGES.match(link["ifname"]):
            yield {
                "interface": link["ifname"],
                "address": "{local}/{prefixlen}".format(**link["addr_info"][0]),
                "mbit": hardware.link_speed(link["ifname"]),
                "mtu": link["mtu"],
                "default_route": link["ifname"] in routed,
            }


def environments(prefixes: Iterable[str]) -> list[dict[str, Any]]:
    """Those with Ray or vLLM, and their releases as the folders' names give them."""
    runnable = (each for each in sorted(set(map(os.path.realpath, prefixes))) if os.path.exists(f"{each}/bin/python"))
    found = {prefix: releases(prefix) for prefix in runnable}
    return [{"path": prefix, "versions": each} for prefix, each in found.items() if each.keys() & {"ray", "vllm"}]


def releases(prefix: str) -> dict[str, str]:
    records = glob.glob(f"{glob.escape(prefix)}/lib/python3*/site-packages/*-*.dist-info")
    installed = dict(Path(each).stem.split("-", 1) for each in records)
    return {"python": _python_release(prefix), **{name: installed[name] for name in _PACKAGES if name in installed}}


def _python_release(prefix: str) -> str:
    for file in (Path(prefix, "pyvenv.cfg"), *Path(prefix).glob("include/python3*/patchlevel.h")):
        with suppress(OSError, ValueError):
            if release := re.search(
                r'(?:^version(?:_info)? *= *|PY_VERSION\s+")(\d+(?:\.\d+)+)', file.read_text(), re.M
            ):
                return release[1]
    return "unknown"


def disks() -> list[dict[str, Any]]:
    """Local filesystems that can be written, the roomiest first."""
    free: dict[str, dict[str, Any]] = {}
    for line in Path("/proc/mounts").read_text(errors="replace").splitlines():
        device, path, kind, options, *_ = line.split()
        if kind in _DISKS and "rw" in options.split(",") and os.path.isdir(path) and not path.startswith("/boot"):
            free.setdefault(device, {"path": path, "free": system.space(path)[1]})
    return sorted(free.values(), key=lambda disk: -disk["free"])
