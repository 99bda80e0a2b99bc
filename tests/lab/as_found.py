"""The checker: every node's state, to compare before and after a loan."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab_nodes import NODES, host

SCRIPT = (Path(__file__).parent / "on_node/as-found.sh").read_text()


def fleet_state(names=NODES):
    with ThreadPoolExecutor() as pool:
        states = pool.map(lambda name: host(name).check_output("sh -c %s", SCRIPT).splitlines(), names)
        return {f"{name} {line}" for name, lines in zip(names, states, strict=True) for line in lines}
