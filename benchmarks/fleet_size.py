"""Takes, quiets and returns 3 and then 30 lab nodes that are alike: each has one GPU and one resident.

Run it with .venv active and the lab down; it boots a larger one, and takes that down again.
docs/figures.md has the figures.
"""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

import yaml
from loan import timed

from sublet import console, lab

RESIDENT = {"name": "model-server", "check": {"http": "http://127.0.0.1:8000/health"}}
TRIAL = {"model": {"source": "not/staged"}, "runtime": {"python": "3.12.3", "ray": "2.52.1", "vllm": "0.19.1"}}
TASKS = ("trial.lease", "trial.quiet", "trial.teardown")


def inventory_of(nodes: list[str], folder: Path) -> Path:
    inventory = Path(shutil.copytree(lab.inventory(), folder / str(len(nodes))))
    groups = {"head": {"hosts": dict.fromkeys(nodes[:1])}, "workers": {"hosts": dict.fromkeys(nodes[1:])}}
    (inventory / "hosts.yml").write_text(yaml.safe_dump(groups))
    shared = inventory / "group_vars/all.yml"
    ours = {"lab_state": str(lab.state()), "sublet_gpus": [0], "sublet_residents": [RESIDENT]}
    shared.write_text(yaml.safe_dump(yaml.safe_load(shared.read_text()) | ours))
    return inventory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=30)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if not lab.up(console.say, options.nodes):
        raise SystemExit("The lab is up. Run invoke lab.down first.")
    try:
        with tempfile.TemporaryDirectory() as folder:
            trial, each_node = Path(folder, "fleet.yml"), []
            trial.write_text(yaml.safe_dump(TRIAL))
            for count in (3, options.nodes):
                flags = ["--inventory", str(inventory_of(lab.extra_nodes(count), Path(folder))), "--trial", str(trial)]
                rounds = [
                    [timed("invoke", task, *flags, *["--yes"] * (task == "trial.quiet")) for task in TASKS]
                    for _ in range(options.runs)
                ]
                seconds = list(map(statistics.median, zip(*rounds, strict=True)))
                each_node.append(sum(seconds) / count)
                parts = ", ".join(f"{task} {each:.1f} s" for task, each in zip(TASKS, seconds, strict=True))
                print(f"{count:3} nodes: {parts}; {each_node[-1]:.2f} s a node", flush=True)
            print(f"A node of {options.nodes} costs {each_node[1] / each_node[0]:.2f} times one of 3 (at most 1)")
    finally:
        lab.down()


if __name__ == "__main__":
    main()
