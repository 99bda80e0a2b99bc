"""Stages generated shards from the lab's node-a to node-b, and sets that against the usual ways and the limits.

Run it with .venv active, on a lab that is up and otherwise idle. docs/figures.md has the figures.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from sublet import lab, paths

ROOM = "/data/benchmark"
SOURCE, COPY = f"{ROOM}/source", f"{ROOM}/copy"
FABRIC_B = "10.78.0.12"
MIB, LAB_MODEL = 1 << 20, 260 << 20
PROBE = (Path(__file__).parent / "staging_probe.py").read_text()
# About what one 2.5 Gbit/s link carries.
SLOW_LINK = "300MB"

Cost = tuple[float, float]  # seconds, and CPU seconds


def on(node: str, command: str) -> str:
    return subprocess.run(lab.ssh_command(node, command), stdout=subprocess.PIPE, text=True, check=True).stdout


def probe(*words: Any) -> str:
    return shlex.join(["python3", "-c", PROBE, *map(str, words)])


def timed(node: str, command: str) -> Cost:
    started, cpu = time.monotonic(), cpu_seconds()
    on(node, command)
    return time.monotonic() - started, cpu_seconds() - cpu


def kernel_counter(file: str, name: str) -> int:
    return int(re.findall(rf"^{name}:?\s+(\d+)", Path(file).read_text(), re.MULTILINE)[0]) << 10


def cpu_seconds() -> float:
    """Of the whole machine since it booted, so of both nodes, the controller and the kernel's own threads."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def memory_by_node() -> Counter[str]:
    """Seen from outside: the peaks of all of sublet's processes on each node, added up."""
    found: Counter[str] = Counter()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if (process / "comm").read_text().startswith("python") and "lab-resident" not in (
                process / "cmdline"
            ).read_text():
                node = re.findall(r"sublet-lab-\w+/(node-\w)", (process / "cgroup").read_text())[0]
                found[node] += kernel_counter(f"{process}/status", "VmHWM")
    return found


class Staged(NamedTuple):
    command: float  # seconds for all of invoke trial.stage
    copy: float  # of which the transfer's
    memory: int
    disk_read: int
    cached: int
    cpu: float


def medians(results: Sequence[Staged]) -> Staged:
    middle = Staged(*map(statistics.median, zip(*results, strict=True)))
    return middle._replace(memory=max(each.memory for each in results))


class Bench:
    def __init__(self, folder: Path) -> None:
        self.inventory, self.trial, self.size = folder / "inventory", folder / "benchmark.yml", 0
        shutil.copytree(lab.inventory(), self.inventory)
        groups = {"head": {"hosts": {"node-a": None}}, "workers": {"hosts": {"node-b": None}}}
        (self.inventory / "hosts.yml").write_text(yaml.safe_dump(groups))
        for file in self.inventory.glob("*_vars/*.yml"):
            ours = {"lab_state": str(lab.state()), "sublet_store": f"{ROOM}/store"}
            file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | ours))
        runtime = {"python": "3.12.3", "ray": "2.52.1", "vllm": "0.19.1"}
        self.trial.write_text(yaml.safe_dump({"model": {"source": f"node-a:{SOURCE}"}, "runtime": runtime}))

    def make(self, size: int, count: int) -> Staged:
        """The first staging also hashes the source, as the usual ways need their list of hashes made."""
        self.clean()
        self.size = size
        on("node-a", probe("make", SOURCE, count, size // count))
        return self.stage()

    def clean(self) -> None:
        for node in ("node-a", "node-b"):
            on(node, f"rm -rf {ROOM}")

    def start_cold(self) -> None:
        on("node-b", f"rm -rf {ROOM} && mkdir -m 777 {ROOM}")
        on("node-a", probe("uncache", SOURCE))

    def stage(self) -> Staged:
        peak, finished = [0], threading.Event()

        def watch() -> None:
            while not finished.wait(1):
                peak.extend(memory_by_node().values())

        before = kernel_counter("/proc/vmstat", "pgpgin"), kernel_counter("/proc/meminfo", "Cached")
        threading.Thread(target=watch, daemon=True).start()
        command = ["invoke", "trial.stage", "--json", "--inventory", str(self.inventory), "--trial", str(self.trial)]
        started, cpu = time.monotonic(), cpu_seconds()
        done = subprocess.run(command, cwd=paths.home(), capture_output=True, text=True, check=False)
        seconds, cpu = time.monotonic() - started, cpu_seconds() - cpu
        finished.set()
        if done.returncode:
            raise SystemExit(done.stderr)
        copy = json.loads(done.stdout)["copied"].get("node-b", {}).get("seconds", 0)
        after = kernel_counter("/proc/vmstat", "pgpgin"), kernel_counter("/proc/meminfo", "Cached")
        return Staged(seconds, copy, max(peak), after[0] - before[0], after[1] - before[1], cpu)

    def ours(self, runs: int) -> Staged:
        return medians([self.cold_stage() for _ in range(runs)])

    def cold_stage(self, hashed: bool = True) -> Staged:
        self.start_cold()
        if not hashed:
            on("node-a", f"rm -r {ROOM}/store")
        return self.stage()

    def first_and_repeat(self, runs: int, rate_limit: str | None = None) -> tuple[Staged, Staged]:
        """In turn. A rate limit stands in for a link that is slower than the two cores that the lab's nodes share."""
        (limit := self.inventory / "group_vars/head.yml").write_text(yaml.safe_dump({"sublet_rate_limit": rate_limit}))
        first, repeat = zip(*((self.cold_stage(hashed=False), self.cold_stage()) for _ in range(runs)), strict=True)
        limit.unlink()
        return medians(first), medians(repeat)

    def rsync(self) -> tuple[Cost, Cost, Cost]:
        """It and each check after it, which finds the files in the page cache."""
        listing = on("node-a", f"cd {SOURCE} && openssl dgst -sha256 -r *")
        self.start_cold()
        key = on("node-a", f"ssh-keygen -q -t ed25519 -N '' -f {ROOM}/key && cat {ROOM}/key.pub").strip()
        trusted = "/home/ops/.ssh/authorized_keys2"
        on("node-b", f"echo {shlex.quote(key)} | install -o ops -m 600 /dev/stdin {trusted}")
        on("node-b", f"printf %s {shlex.quote(listing)} > {ROOM}/sums")
        ssh = f"ssh -i {ROOM}/key -o UserKnownHostsFile={ROOM}/known -o StrictHostKeyChecking=accept-new -q"
        try:
            copying = timed("node-a", f"rsync -a -e '{ssh}' {SOURCE}/ ops@{FABRIC_B}:{COPY}/")
        finally:
            on("node-b", f"rm {trusted}")
        coreutils = timed("node-b", f"cd {COPY} && sha256sum --quiet -c {ROOM}/sums")
        return copying, coreutils, timed("node-b", f"cd {COPY} && openssl dgst -sha256 -r * | cmp - {ROOM}/sums")

    def ansible_copy(self) -> Cost:
        """From the controller, which sees node-a's disk."""
        self.start_cold()
        arguments = f"src={shlex.quote(f'{lab.state()}/nodes/node-a{SOURCE}/')} dest={COPY}/"
        command = ["ansible", "-i", str(self.inventory), "node-b", "-m", "copy", "-a", arguments]
        started, cpu = time.monotonic(), cpu_seconds()
        subprocess.run(command, cwd=paths.home(), stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return time.monotonic() - started, cpu_seconds() - cpu

    def limits(self) -> dict[str, float]:
        self.start_cold()
        with subprocess.Popen(lab.ssh_command("node-b", probe("sink", FABRIC_B)), stdout=subprocess.PIPE) as sink:
            assert sink.stdout and sink.stdout.readline()
            link = on("node-a", probe("link", FABRIC_B, self.size))
        disk, sha256 = on("node-b", probe("disk", COPY, self.size)), on("node-b", probe("sha256", self.size))
        return {"disk with fsync": float(disk), "link": float(link), "SHA-256 on all cores": float(sha256)}

    def shared_disk(self) -> float:
        """The lab's nodes share one disk, which must both give and take every byte."""
        self.start_cold()
        return float(on("node-a", f"{probe('through', SOURCE, COPY)} && rm -r {COPY}"))


def compare(bench: Bench, gib: float, runs: int, against: list[str]) -> None:
    bench.make(int(gib * 1024) * MIB, 16)
    slow_first, slow = bench.first_and_repeat(1, SLOW_LINK)
    (first, ours), size = bench.first_and_repeat(runs), bench.size
    rerun = bench.stage()

    def row(name: str, seconds: float, remark: str = "", cpu: float | None = None) -> None:
        per_gib = f"{cpu / gib:5.1f} CPU s/GiB" if cpu else ""
        print(f"{name:<36}{seconds:7.1f} s {size / seconds / MIB:6.0f} MiB/s {per_gib:15}  {remark}", flush=True)

    print(f"{gib:g} GiB in 16 shards; ours is the median of {runs}")
    row("invoke trial.stage", ours.command, f"the page cache grew by {ours.cached / MIB:.0f} MiB", ours.cpu)
    row("  its transfer alone", ours.copy, f"peak memory {ours.memory / MIB:.0f} MiB on a node")
    remark = f"{first.command / ours.command:.2f} times a repeat, and {first.disk_read / size:.2f} of the source read"
    row("  with the source not yet hashed", first.command, remark, first.cpu)
    row(f"limited to {SLOW_LINK}/s", slow.command)
    row("  limited, and not yet hashed", slow_first.command, f"{slow_first.command / slow.command:.2f} times a repeat")
    print(f"An unchanged rerun: {rerun.command:.1f} s, and {rerun.disk_read / MIB:.1f} MiB read from the disk")
    limits = bench.limits()
    for name, rate in limits.items():
        row(f"limit: {name}", size / rate)
    least = size / min(limits.values())
    print(f"Of the limit: the transfer {least / ours.copy:.0%}, the whole command {least / ours.command:.0%}")
    both = size / bench.shared_disk()
    row("the one disk, reading and writing", both, f"the transfer is at {both / ours.copy:.0%} of this")
    others = {}
    if "rsync" in against:
        copying, coreutils, openssl = bench.rsync()
        for name, check in (("sha256sum -c", coreutils), ("openssl dgst", openssl)):
            others[f"rsync, then {name}"] = copying[0] + check[0], copying[1] + check[1]
    if "copy" in against:
        others["Ansible's copy"] = bench.ansible_copy()
    for name, (seconds, cpu) in others.items():
        row(name, seconds, f"{seconds / ours.command:.1f} times the whole command", cpu)


def scale(bench: Bench, runs: int) -> None:
    for size, count in ((LAB_MODEL, 16), (10 * LAB_MODEL, 16), (10 * LAB_MODEL, 1000)):
        first = bench.make(size, count)
        ours = bench.ours(runs)
        peak = max(first.memory, ours.memory) / MIB
        print(
            f"{size // MIB:5} MiB in {count:4} files: transfer {ours.copy / size * 2**30:.2f} s/GiB, "
            f"rest of the command {ours.command - ours.copy:.1f} s, peak {peak:.0f} MiB",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, default=8, help="the size of the comparison; it needs twice that of disk")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--skip", nargs="*", default=[], choices=["compare", "rsync", "copy", "scale"])
    options = parser.parse_args()
    if not lab.is_up():
        raise SystemExit("The lab is down. Run invoke lab.up.")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        try:
            if "compare" not in options.skip:
                compare(bench, options.gib, options.runs, sorted({"rsync", "copy"} - set(options.skip)))
            if "scale" not in options.skip:
                scale(bench, options.runs)
        finally:
            bench.clean()


if __name__ == "__main__":
    main()
