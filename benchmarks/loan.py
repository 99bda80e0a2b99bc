"""Times bringup, teardown and status on the lab, beside a bare shell script and Ansible's own round trip.

Run it with .venv active, on a lab that is up, prepared and otherwise idle. docs/figures.md has the figures.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sublet import lab, paths

SERVER = ("node-a", 8000)
RESIDENTS = [*(("node-a", port) for port in (8101, 8111, 8112, 8113, 8120, 8121, 8130)), ("node-b", 8000)]
LISTENING = "0A"
ROUND_TRIP = ["ansible", "all", "--become", "--module-name", "ping"]

Figures = dict[str, float]


def timed(*command: str | Path) -> float:
    started = time.monotonic()
    done = subprocess.run(command, cwd=paths.home(), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    sys.stderr.writelines(re.findall(r"(?m)^ ?\d+/\d+ .*\n", done.stderr))  # each step's time
    return time.monotonic() - started


def in_turn(runs: int, **commands: list[str]) -> Figures:
    rounds = [[timed(*command) for command in commands.values()] for _ in range(runs)]
    return dict(zip(commands, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def socket_table(node: str) -> Path:
    """Through the node's own systemd, so that looking needs no connection to it."""
    cgroups = (each for each in Path("/proc").glob("[0-9]*/cgroup") if each.exists())
    return next(each.with_name("net") / "tcp" for each in cgroups if f"/{node}/payload/init" in each.read_text())


@contextmanager
def watching(figures: Figures) -> Iterator[None]:
    """Adds the longest time for which a resident's port was closed, less the time for which the server's was open."""
    tables, over = {node: socket_table(node) for node, _ in RESIDENTS}, threading.Event()
    closed: dict[tuple[str, int], float] = Counter()  # type: ignore[assignment]

    def open_ports() -> set[tuple[str, int]]:
        rows = ((node, row.split()) for node, table in tables.items() for row in table.read_text().splitlines())
        return {(node, int(row[1].split(":")[1], 16)) for node, row in rows if row[3] == LISTENING}

    def watch() -> None:
        last, serving, missing = time.monotonic(), 0.0, set(RESIDENTS)
        while not over.is_set() or missing:
            time.sleep(0.25)
            found, step, last = open_ports(), time.monotonic() - last, time.monotonic()
            serving += step * (SERVER in found)
            for resident in (missing := set(RESIDENTS) - found):
                closed[resident] += step
        figures["downtime"] = max(closed.values()) - serving

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    yield
    over.set()
    watcher.join()


def ours(kit: Path) -> Figures:
    figures: Figures = {}
    with watching(figures):
        figures["bringup"] = timed("invoke", "trial.bringup")
        figures["idle bringup"] = timed("invoke", "trial.bringup")
        figures |= in_turn(3, serving_status=["invoke", "trial.status"])
        for node in lab.NODES:
            tar = subprocess.check_output(lab.ssh_command(node, "tar -cC /run sublet"), stdin=subprocess.DEVNULL)
            (kit / f"{node}.tar").write_bytes(tar)
        figures["teardown"] = timed("invoke", "trial.teardown")
    return figures


def bare(kit: Path) -> Figures:
    figures: Figures = {}
    script = Path(__file__).resolve().with_name("bare.sh")
    shared = f"ControlMaster auto\nControlPersist 60\nControlPath {kit}/%h\n"
    (kit / "ssh_config").write_text((lab.state() / "ssh_config").read_text() + shared)
    with watching(figures):
        try:
            figures["bringup"] = timed(script, "up", kit)
        finally:
            figures["teardown"] = timed(script, "down", kit)
    return figures


def speed_layer(runs: int) -> None:
    """A loan with our connection and its cache, and with Ansible's usual one."""
    ways = {"ours": "ANSIBLE_TRANSPORT=sublet_warm", "usual": "ANSIBLE_TRANSPORT=ssh"}
    tasks = ("bringup", "teardown")
    took = in_turn(
        runs, **{way + task: ["env", ways[way], "invoke", f"trial.{task}"] for way in ways for task in tasks}
    )
    for name, parts in {**{task: [task] for task in tasks}, "both": list(tasks)}.items():
        usual, ours = (sum(took[way + task] for task in parts) for way in ("usual", "ours"))
        row(f"{name}, the usual connection", usual, "ours", ours, "at least 1.2" * (name == "both"))


def row(name: str, seconds: float, against: str, theirs: float, target: str) -> None:
    print(f"{name:<34}{seconds:7.2f} s  {against:<22}{theirs:7.2f} s {seconds / theirs:6.2f}x  {target}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each way, in turn; the medians are shown")
    parser.add_argument("--speed-layer", action="store_true", help="compare with Ansible's usual connection instead")
    parser.add_argument("--warm", action="store_true", help="skip the first loan, on a lab that has served already")
    runs = (asked := parser.parse_args()).runs
    if not lab.is_up():
        raise SystemExit("The lab is down. Run invoke lab.up and invoke trial.prepare.")
    # A lab's first server reads and compiles what later ones find cached.
    if not asked.warm:
        in_turn(1, up=["invoke", "trial.bringup"], down=["invoke", "trial.teardown"])
    if asked.speed_layer:
        return speed_layer(runs)
    quick = in_turn(9, listing=["invoke", "--list"], importing=[sys.executable, "-c", "import invoke"])
    quick |= in_turn(5, status=["invoke", "trial.status"], round_trip=ROUND_TRIP)
    row("invoke --list", quick["listing"], "import invoke", quick["importing"], "under 3")
    row("trial.status, idle", quick["status"], "ansible -m ping", quick["round_trip"], "about 1")
    with tempfile.TemporaryDirectory() as kit:
        rounds = [(ours(Path(kit)), bare(Path(kit))) for _ in range(runs)]
    we, script = (
        {name: statistics.median(each[name] for each in way) for name in way[0]} for way in zip(*rounds, strict=True)
    )
    row("trial.status, serving", we["serving_status"], "ansible -m ping", quick["round_trip"], "about 1")
    for name in ("bringup", "teardown"):
        row(name, we[name], "the script", script[name], "")
    row("both", we["bringup"] + we["teardown"], "the script", script["bringup"] + script["teardown"], "within 1.5")
    row("downtime, less serving", we["downtime"], "the script", script["downtime"], "within 1.25")
    row("bringup with nothing to do", we["idle bringup"], "a first one", we["bringup"], "under 0.2")


if __name__ == "__main__":
    main()
