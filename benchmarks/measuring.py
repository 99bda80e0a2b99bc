"""Checks trial.bench's figures against a server with known delays, and against `vllm bench serve` on the lab.

Run it with .venv active, on an otherwise idle machine. With --lab, the lab trial must be serving.
docs/measuring.md has the figures.
"""

import argparse
import json
import multiprocessing
import runpy
import shlex
import subprocess
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

from sublet import lab, paths
from sublet.measure import figures, runs, telemetry
from sublet_node import layout
from sublet_node.bench import passes, stream

Json = dict[str, Any]

FIRST_TOKEN, GAP = 0.5, 0.02
STREAMS = (1, 4, 32)


def compared(name: str, ours: float, theirs: float) -> list[str]:
    return [name, f"{ours:.4f}", f"{theirs:.4f}", f"{ours / theirs - 1:+.2%}"]


def against_known_delays() -> list[list[str]]:
    """The server has a process of its own, so that it does not share the client's interpreter lock."""
    server = runpy.run_path(str(paths.home() / "tests/lab/on_node/vllm.py"))["Server"](0, (FIRST_TOKEN, GAP))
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


def output(command: list[str]) -> str:
    return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True).stdout


def vllm_bench(streams: int, requests: int, tokens: int) -> Json:
    """On the head, as ours is. A new seed each time keeps the prefix cache out."""
    command = (
        f". {layout.ENVIRONMENT} && cd $(mktemp -d) && vllm bench serve --port 8000 --tokenizer {layout.MODEL}"
        f" --dataset-name random --random-input-len {passes.PROMPT_TOKENS} --random-output-len {tokens}"
        f" --num-prompts {requests} --max-concurrency {streams} --seed $$ --ignore-eos --temperature 0"
        " --disable-tqdm --save-result --result-filename result.json > log 2>&1"
        ' && cat result.json || tail log >&2; rm -r "$PWD"'
    )
    user = "$(systemctl show --property=User --value sublet-ray)"
    return dict(json.loads(output(lab.ssh_command("node-a", f"runuser -u {user} -- sh -c {shlex.quote(command)}"))))


def against_vllm(rounds: int, tokens: int) -> list[list[str]]:
    """The two take turns, so that a machine that drifts affects both. Each figure is a median of the rounds."""
    pairs, costs = defaultdict(list), defaultdict(list)
    for _ in range(rounds):
        flags = ["--inventory", str(lab.inventory()), "--output-tokens", str(tokens), "--json"]
        ours = json.loads(output(["invoke", "trial.bench", *flags]))
        for phase, streams, requests in (("warm", 1, 3), ("load", 4, 4)):
            own, theirs = ours["results"][phase], vllm_bench(streams, requests, tokens)
            pairs[f"{streams} at once: tokens/s"].append((own["total"], theirs["output_throughput"]))
            first_tokens = own["first_token"]["p50"], theirs["median_ttft_ms"] / 1000
            pairs[f"{streams} at once: first token, s"].append(first_tokens)
        measurement = runs.Run(Path(ours["run_directory"])).measurement(ours["bench"])
        for host in telemetry.of(measurement).hosts if measurement else []:
            costs[host.node].append(host.cost_pct or 0)
    for name, each in pairs.items():
        print(f"{name}, each round: {', '.join(f'{own:.3f} against {theirs:.3f}' for own, theirs in each)}")
    print("Telemetry, at most:", ", ".join(f"{max(each):.2f}% of a core on {node}" for node, each in costs.items()))
    medians = (compared(name, *map(median, zip(*each, strict=True))) for name, each in pairs.items())
    return [["", "sublet", "vLLM", "difference"], *medians]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lab", action="store_true", help="compare with vllm bench serve, not with known delays")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--output-tokens", type=int, default=32)
    options = parser.parse_args()
    table = against_vllm(options.rounds, options.output_tokens) if options.lab else against_known_delays()
    print("\n".join(figures.aligned(table)))
