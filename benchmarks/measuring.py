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
from pathlib import Path
from statistics import median

from sublet import lab, paths
from sublet.measure import figures, runs, telemetry
from sublet_node import layout
from sublet_node.bench import passes, stream

FIRST_TOKEN, GAP = 0.5, 0.02
STREAMS = (1, 4, 32)
# The command's own entry point, several times in one process, since importing vLLM takes longer than a pass.
REPEATED = """
import json, secrets, sys, tempfile
from vllm.entrypoints.cli.main import main

count, flags, results = int(sys.argv[1]), sys.argv[2:], []
for _ in range(count):
    with tempfile.NamedTemporaryFile() as file:
        sys.argv = ["vllm", "bench", "serve", *flags, f"--seed={secrets.randbits(31)}", "--result-filename", file.name]
        main()
        results.append(json.load(file))
print(json.dumps(results))
"""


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


def vllm_passes(streams: int, count: int, tokens: int) -> list[tuple[float, float]]:
    """On the head, as ours are. A new seed for each pass keeps the prefix cache out."""
    flags = (
        f"--tokenizer {layout.MODEL} --dataset-name random --random-input-len {passes.PROMPT_TOKENS} --ignore-eos"
        f" --random-output-len {tokens} --num-prompts {streams} --temperature 0 --disable-tqdm --save-result"
    )
    script = f". {layout.ENVIRONMENT} && cd && python -c {shlex.quote(REPEATED)} {count} {flags}"
    user = "$(systemctl show --property=User --value sublet-ray)"
    said = output(lab.ssh_command("node-a", f"runuser -u {user} -- sh -c {shlex.quote(script)}"))
    results = json.loads(said.splitlines()[-1])
    assert all(each["total_output_tokens"] == streams * tokens for each in results), said
    return [(each["output_throughput"], each["median_ttft_ms"] / 1000) for each in results]


def our_passes(streams: int, count: int, tokens: int) -> list[tuple[float, float]]:
    flags = f"--concurrency {streams} --passes {count} --output-tokens {tokens} --json".split()
    shown = json.loads(output(["invoke", "trial.bench", "--inventory", str(lab.inventory()), *flags]))
    if measurement := runs.Run(Path(shown["run_directory"])).measurement(shown["bench"]):
        costs = (f"{each.node} {figures.number(each.cost_pct, '%')}" for each in telemetry.of(measurement).hosts)
        print("Telemetry's share of a core:", ", ".join(costs))
    return [(each["total"], each["first_token"]) for each in shown["results"]["load"]["passes"]]


def against_vllm(rounds: int, count: int, tokens: int) -> list[list[str]]:
    """The two take turns, so that a machine that drifts affects both. Each figure is the median of all passes."""
    rows = [["", "sublet", "vLLM", "difference"]]
    for streams in (1, 4):
        ours, theirs = [], []
        for _ in range(rounds):
            ours += our_passes(streams, count, tokens)
            theirs += vllm_passes(streams, count, tokens)
        for column, figure in enumerate(("tokens/s", "first token, s")):
            own, other = ([each[column] for each in found] for found in (ours, theirs))
            rows.append(compared(f"{streams} at once: {figure}", median(own), median(other)))
            print(f"{rows[-1][0]}: {min(own):.3f} to {max(own):.3f}, against {min(other):.3f} to {max(other):.3f}")
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lab", action="store_true", help="compare with vllm bench serve, not with known delays")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--passes", type=int, default=6)
    parser.add_argument("--output-tokens", type=int, default=16)
    options = parser.parse_args()
    table = (
        against_vllm(options.rounds, options.passes, options.output_tokens) if options.lab else against_known_delays()
    )
    print("\n".join(figures.aligned(table)))
