"""Prints a JSON line each second for this host, and one for each GPU that it lends. What cannot be read is null.

Usage: sample.py INTERFACE [GPU ...]
"""

from __future__ import annotations

import json
import math
import os
import pty
import select
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

FORMAT = 1
INTERFACES = Path("/sys/class/net")
RESTART_SECONDS = 30
GPU_FIELDS = {
    "gpu": "index",
    "busy_pct": "utilization.gpu",
    "memory_mib": "memory.used",
    "memory_total_mib": "memory.total",
    "power_w": "power.draw",
    "power_limit_w": "power.limit",
    "temperature_c": "temperature.gpu",
    "pcie_generation": "pcie.link.gen.current",
    "pcie_generation_max": "pcie.link.gen.max",
    "pcie_lanes": "pcie.link.width.current",
    "pcie_lanes_max": "pcie.link.width.max",
}


def emit(kind: str, **values: Any) -> None:
    print(json.dumps({"format": FORMAT, "kind": kind, "at": round(time.time(), 3), **values}), flush=True)


def number(text: str) -> float | None:
    """None for [N/A] and its kin."""
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return int(value) if value.is_integer() else value
    return None


def read(path: Path | str) -> str:
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


class Host:
    def __init__(self, interface: str) -> None:
        self.folder = INTERFACES / interface
        self.rdma_ports = list(self.folder.glob("device/infiniband/*/ports/*/counters"))
        self.last = self._counters()

    def _counters(self) -> dict[str, float | None]:
        ticks = [int(each) for each in read("/proc/stat").partition("\n")[0].split()[1:9]]
        found = {"seconds": time.monotonic(), "ticks": sum(ticks), "busy": sum(ticks) - sum(ticks[3:5])}
        counters: dict[str, float | None] = dict(found)
        for way, port_file in (("rx", "port_rcv_data"), ("tx", "port_xmit_data")):
            counters[way] = number(read(self.folder / "statistics" / f"{way}_bytes"))
            # RDMA passes the interface's own counters by. These count words of four bytes.
            words = [each for port in self.rdma_ports if (each := number(read(port / port_file))) is not None]
            counters[f"rdma_{way}"] = 4 * sum(words) if words else None
        return counters

    def sample(self) -> dict[str, float | None]:
        before, now = self.last, self._counters()
        self.last = now

        def rate(name: str, per: str = "seconds", scale: int = 1) -> float | None:
            old, new, span = before[name], now[name], (now[per] or 0) - (before[per] or 0)
            return (
                None if old is None or new is None or new < old or span <= 0 else round(scale * (new - old) / span, 1)
            )

        memory = {line.split(":")[0]: int(line.split()[1]) >> 10 for line in read("/proc/meminfo").splitlines()[:3]}
        return {
            "cpu_pct": rate("busy", "ticks", 100),
            "cpus": os.cpu_count(),
            "ram_mib": memory["MemTotal"] - memory["MemAvailable"] if "MemAvailable" in memory else None,
            "ram_total_mib": memory.get("MemTotal"),
            **{f"{name}_bytes_s": rate(name) for name in ("rx", "tx", "rdma_rx", "rdma_tx")},
            "link_mbit": max(0, number(read(self.folder / "speed")) or 0) or None,
        }


class Gpus:
    """One nvidia-smi that loops, since starting one each second would cost more than all the rest."""

    def __init__(self, lent: set[int]) -> None:
        self.lent, self.pending, self.last_words = lent, b"", ""
        self.process: subprocess.Popen[bytes] | None = None
        self.next_start = 0.0
        # On a terminal it writes each line at once, and not when a buffer fills.
        self.output, self.terminal = pty.openpty()

    def keep_running(self) -> None:
        if self.process and self.process.poll() is not None:
            emit("problem", message=f"nvidia-smi ended with status {self.process.returncode}: {self.last_words}")
            self.process = None
        if self.lent and not self.process and time.monotonic() >= self.next_start:
            self.next_start = time.monotonic() + RESTART_SECONDS
            fields = ",".join([*GPU_FIELDS.values(), "uuid", "name"])
            command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits", "--loop=1"]
            try:
                self.process = subprocess.Popen(command, stdout=self.terminal, stderr=self.terminal)
            except OSError as error:
                emit("problem", message=f"nvidia-smi did not start: {error}")

    def relay_until(self, deadline: float) -> None:
        while (left := deadline - time.monotonic()) > 0 and select.select([self.output], [], [], left)[0]:
            *lines, self.pending = (self.pending + os.read(self.output, 65536)).split(b"\n")
            for line in filter(None, (each.decode(errors="replace").strip() for each in lines)):
                cells = [cell.strip() for cell in line.split(",", len(GPU_FIELDS) + 1)]
                if len(cells) < len(GPU_FIELDS) + 2:
                    self.last_words = line[:200]
                elif number(cells[0]) in self.lent:
                    emit("gpu", **dict(zip(GPU_FIELDS, map(number, cells))), uuid=cells[-2], name=cells[-1])

    def cpu_seconds(self) -> float:
        ticks = read(f"/proc/{self.process.pid}/stat").rpartition(")")[2].split()[11:13] if self.process else []
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    host, gpus, due = Host(sys.argv[1]), Gpus(set(map(int, sys.argv[2:]))), time.monotonic()
    while True:
        gpus.keep_running()
        due = max(due + 1, time.monotonic() + 0.5)  # After a stall, missed samples are not made up.
        gpus.relay_until(due)
        own = time.process_time() + sum(os.times()[2:4]) + gpus.cpu_seconds()
        emit("host", **host.sample(), sampler_cpu_seconds=round(own, 3))


if __name__ == "__main__":
    main()
