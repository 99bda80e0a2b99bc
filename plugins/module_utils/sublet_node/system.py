"""Asking the operating system."""

from __future__ import annotations

import glob
import json
import os
import pwd
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
TIMED_OUT = 124
RUNNING = ("active", "activating", "reloading")


def run(argv: Sequence[str], timeout: float = 60, **options: Any) -> subprocess.CompletedProcess[str]:
    """Never raises: a missing program and a timeout are exit statuses, as in a shell."""
    options.setdefault("env", {"PATH": SEARCH_PATH, "LC_ALL": "C", "HOME": "/root"})
    try:
        return subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            check=False,
            cwd="/",
            **options,
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(argv, TIMED_OUT, "", f"no result within {timeout:g} s")
    except OSError as error:
        return subprocess.CompletedProcess(argv, 127, "", str(error))


def complaint(done: subprocess.CompletedProcess[str]) -> str:
    return (done.stderr.strip() or done.stdout.strip())[-600:] or f"exit status {done.returncode}"


def account(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def device_groups() -> list[int]:
    """The groups that open this node's GPUs and RDMA devices."""
    devices = glob.glob("/dev/nvidia[0-9c-]*") + glob.glob("/dev/infiniband/*")
    return sorted({os.lstat(device).st_gid for device in devices} - {0})


def as_user(name: str) -> dict[str, Any]:
    """Options for `run`. Before a loan the serving user may not exist, and nobody stands in."""
    user = account(name) or pwd.getpwnam("nobody")
    groups = os.getgrouplist(user.pw_name, user.pw_gid) + device_groups()
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": groups}


def unit(name: str, *more: str) -> dict[str, str]:
    wanted = ",".join(("Id", "LoadState", "ActiveState", *more))
    shown = run(["systemctl", "show", f"--property={wanted}", "--", name]).stdout
    return {"Id": name, "LoadState": "unknown", "ActiveState": "unknown"} | {
        key: value for key, _, value in (line.partition("=") for line in shown.splitlines())
    }


def is_running(name: str) -> bool:
    return unit(name)["ActiveState"] in RUNNING


def seconds_active(name: str) -> float:
    since = "ActiveEnterTimestampMonotonic"
    return time.monotonic() - int(unit(name, since).get(since, 0)) / 1e6


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def available_ram() -> int:
    fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    return int(fields["MemAvailable"].split()[0]) * 1024


def space(path: str) -> tuple[int, int]:
    """The size and free bytes of the filesystem that holds `path`, or would."""
    while not os.path.exists(path):
        path = os.path.dirname(path)
    status = os.statvfs(path)
    return status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize


def addresses() -> dict[str, str]:
    """The first IPv4 address of each interface that is up."""
    links = json.loads(run(["ip", "-json", "-4", "address", "show", "up"]).stdout or "[]")
    return {each["ifname"]: each["addr_info"][0]["local"] for each in links if each.get("addr_info")}


def listening_ports() -> set[int]:
    ports = set()
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for row in table.read_text().splitlines()[1:]:
            _, local, _, state, *_ = row.split()
            if state == "0A":
                ports.add(int(local.rsplit(":", 1)[1], 16))
    return ports


def amount(size: int) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"
