"""Checks trial.bench's figures against a server with known delays, and against `vllm bench serve` on the lab.

Run it with .venv active, on an otherwise idle machine. With --lab, the lab trial must be serving with one stage.
docs/figures.md has the figures.
"""

import argparse
import io
import json
import multiprocessing
import runpy
import shlex
import subprocess
import tarfile
from collections import defaultdict
from contextlib import redirect_stderr
from pathlib import Path
from statistics import median
from typing import Any

from sublet import lab, paths
from sublet.measure import figures
from sublet_node import layout
from sublet_node.bench import passes, stream

FIRST_TOKEN, GAP = 0.5, 0.02
STREAMS = (1, 4, 32)


def compared(name: str, ours: float, theirs: float) -> list[str]:
    return [name, f"{ours:.4f}", f"{theirs:.4f}", f"{ours / theirs - 1:+.2%}"]


def against_known_delays() -> list[list[str]]:
    """The server has a process of its own, so that it does not share the client's interpreter lock."""
    server = runpy.run_path(str(paths.home() / "tests/lab/on_node/vllm.py"))["Server"](0, (FIRST_TOKEN, GAP))
    with redirect_stderr(io.StringIO()):  # its log of requests
        multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    target, tokens = stream.Target(f"http://127.0.0.1:{server.server_port}", "paced"), passes.OUTPUT_TOKENS
    rows = [["", "sublet", "known", "difference"]]
    for streams in STREAMS:
        sent = ((number, passes.run(target, streams, passes.PROMPT_TOKENS, tokens)) for number in range(3))
        found = figures.of_phase([{"phase": "load", "number": n, **each} for n, records in sent for each in records])
        rows += [
            compared(
                f"{streams} at once: tokens/s", found["total"], streams * tokens / (FIRST_TOKEN + (tokens - 1) * GAP)
            ),
            compared(f"{streams} at once: first token, s", found["first_token"]["p50"], FIRST_TOKEN),
            compared(f"{streams} at once: token gap, s", found["gap"]["p50"], GAP),
        ]
    return rows


def on_head(count: int, tokens: int) -> list[Any]:
    """Our records and vLLM's result for each pair of passes. Ours are from the code that trial.bench runs there."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(paths.home() / "plugins/module_utils/sublet_node", "sublet_node")
        archive.add(Path(__file__).with_name("measuring_probe.py"), "probe.py")
    script = f". {layout.ENVIRONMENT} && cd $(mktemp -d) && tar x && python probe.py {count} {tokens}"
    user = "$(systemctl show --property=User --value sublet-ray)"
    command = lab.ssh_command("node-a", f"runuser -u {user} -- sh -c {shlex.quote(script)}")
    said = subprocess.run(command, input=packed.getvalue(), stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in said.splitlines() if line.startswith(b"[[")]


def against_vllm(count: int, tokens: int) -> list[list[str]]:
    """Each figure is the median of the passes."""
    found = defaultdict(list)
    for records, theirs in on_head(count, tokens):
        assert theirs["total_output_tokens"] == sum(each["output_tokens"] for each in records)
        ours, load = figures.of_pass(records), f"{len(records)} at once"
        found[f"{load}: tokens/s"].append((ours["total"], theirs["output_throughput"]))
        found[f"{load}: first token, s"].append((ours["first_token"], theirs["median_ttft_ms"] / 1000))
    rows = [["", "sublet", "vLLM", "difference", "sublet's passes", "vLLM's passes"]]
    for name, pairs in found.items():
        sides = list(zip(*pairs, strict=True))
        rows.append([*compared(name, *map(median, sides)), *(f"{min(e):.2f} to {max(e):.2f}" for e in sides)])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lab", action="store_true", help="compare with vllm bench serve, not with known delays")
    parser.add_argument("--passes", type=int, default=30)
    parser.add_argument("--output-tokens", type=int, default=8)
    options = parser.parse_args()
    table = against_vllm(options.passes, options.output_tokens) if options.lab else against_known_delays()
    print("\n".join(figures.aligned(table)))
