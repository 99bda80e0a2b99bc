"""Times bringup, teardown and status on the lab, beside a bare shell script and Ansible's own round trip.

Run it with .venv active, on a lab that is up, prepared and otherwise idle. docs/figures.md has the figures.
"""

import argparse
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from sublet import lab, paths
from sublet_node.residents.restoring import SETTLE_SECONDS

SERVER = ("node-a", 8000)
RESIDENTS = [*(("node-a", port) for port in (8101, 8111, 8112, 8113, 8120, 8121, 8130)), ("node-b", 8000)]
LISTENING = "0A"
ROUND_TRIP = ["ansible", "all", "--become", "--module-name", "ping"]

STORES = {"node-a": "/data/sublet", "node-b": "/data/trials", "node-c": "/data/sublet"}
UNCACHE = """
import os, sys
os.sync()
for folder, _, names in (each for top in sys.argv[1:] for each in os.walk(top)):
    for path in (f"{folder}/{name}" for name in names):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
"""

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
        figures["outage"] = max(closed.values()) - figures.get("in use", 0)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    yield
    over.set()
    watcher.join()


def make_cold() -> None:
    """As before a first loan: no compile cache, no kept proof, and neither runtime nor weights in the page cache."""
    for node, store in STORES.items():
        uncache = shlex.join(["python3", "-c", UNCACHE, store, "/opt/vllm"])
        command = f"rm -rf {store}/cache/*/* {store}/runtimes/proofs.checked && {uncache}"
        subprocess.run(lab.ssh_command(node, command), stdin=subprocess.DEVNULL, check=True)


def ours(kit: Path, trial: str) -> Figures:
    figures: Figures = {}
    with watching(figures):
        figures["bringup"] = timed("invoke", "trial.bringup", "--trial", trial)
        answered = time.monotonic()
        figures["idle bringup"] = timed("invoke", "trial.bringup", "--trial", trial)
        figures["serving_status"] = timed("invoke", "trial.status")
        for node in lab.NODES:
            tar = subprocess.check_output(lab.ssh_command(node, "tar -cC /run sublet"), stdin=subprocess.DEVNULL)
            (kit / f"{node}.tar").write_bytes(tar)
        figures["in use"] = time.monotonic() - answered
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


def compare(trial: str, runs: int, cold: bool = False) -> tuple[Figures, Figures]:
    """Our medians, and the script's."""
    rounds = []
    with tempfile.TemporaryDirectory() as kit:
        for _ in range(runs):
            turn = []
            for way in (partial(ours, trial=trial), bare):
                if cold:
                    make_cold()
                turn.append(way(Path(kit)))
                turn[-1]["both"] = turn[-1]["bringup"] + turn[-1]["teardown"]
            rounds.append(turn)
    we, script = (
        {name: statistics.median(each[name] for each in way) for name in way[0]} for way in zip(*rounds, strict=True)
    )
    return we, script


def rows(we: Figures, script: Figures, which: str = "") -> None:
    is_cold = "cold" in which
    for name in ("bringup", "teardown"):
        row(name + which, we[name], "the script", script[name], "")
    row("both" + which, we["both"], "the script", script["both"], "within 1.5" * (not is_cold))
    row("both, less the last watch" + which, we["both"] - SETTLE_SECONDS, "the script", script["both"], "")
    target = "within 0.85" if is_cold else "within 1.05"
    row("downtime, less serving" + which, we["downtime"], "the script", script["downtime"], target)
    row("downtime, with the first answers" + which, we["outage"], "the script", script["outage"], "")
    if not is_cold:
        row("bringup with nothing to do" + which, we["idle bringup"], "a first one", we["bringup"], "under 0.15")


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
    print(f"{name:<46}{seconds:7.2f} s  {against:<22}{theirs:7.2f} s {seconds / theirs:6.2f}x  {target}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each way, in turn; the medians are shown")
    parser.add_argument("--speed-layer", action="store_true", help="compare with Ansible's usual connection instead")
    parser.add_argument("--warm", action="store_true", help="skip the first loan, on a lab that has served already")
    parser.add_argument("--cold-runs", type=int, default=1, help="of each way, with every cache emptied first")
    parser.add_argument("--skip", nargs="*", default=[], choices=["ray", "cold", "no-ray"])
    runs = (asked := parser.parse_args()).runs
    if not lab.is_up():
        raise SystemExit("The lab is down. Run invoke lab.up and invoke trial.prepare.")

    def first_loan(trial: str) -> None:
        """It reads, compiles and proves what later ones find kept."""
        if not asked.warm:
            in_turn(1, up=["invoke", "trial.bringup", "--trial", trial], down=["invoke", "trial.teardown"])

    if asked.speed_layer:
        first_loan("lab")
        return speed_layer(runs)
    quick = in_turn(9, listing=["invoke", "--list"], importing=[sys.executable, "-c", "import invoke"])
    quick |= in_turn(5, status=["invoke", "trial.status"], round_trip=ROUND_TRIP)
    row("invoke --list", quick["listing"], "import invoke", quick["importing"], "under 3")
    row("trial.status, idle", quick["status"], "ansible -m ping", quick["round_trip"], "about 1")
    if "ray" not in asked.skip:
        first_loan("lab")
        we, script = compare("lab", runs)
        row("trial.status, serving", we["serving_status"], "ansible -m ping", quick["round_trip"], "about 1")
        rows(we, script)
    if "no-ray" not in asked.skip:
        first_loan("lab-no-ray")
        rows(*compare("lab-no-ray", runs), ", without Ray")
    if "cold" not in asked.skip:
        rows(*compare("lab", asked.cold_runs, cold=True), ", cold")


if __name__ == "__main__":
    main()
