"""Sets lab-gguf under sublet beside the same llama-server started by hand, and trial.quality beside llama-perplexity.

Run it with .venv active, on an otherwise idle machine, while lab-gguf is serving on the lab. For the second table, give
the sweep.json of `invoke trial.sweep --trial lab-gguf`. docs/figures.md has the figures.
"""

import argparse
import json
import re
import shlex
import subprocess
from pathlib import Path
from statistics import median

from sublet import lab
from sublet.measure import figures
from sublet.quality.settings import Settings
from sublet_node import layout

OURS, BY_HAND, TOKENS = 8000, 8001, 128
HALF = "--override-kv granitemoe.expert_used_count=int:4"


def on_head(script: str, given: str = "") -> str:
    """As root, with the loan's programs on the PATH and none of its other settings."""
    command = lab.ssh_command(options.head, f"PATH=$(. {layout.ENVIRONMENT}; echo $PATH)\n{script}")
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


def speeds(rounds: int) -> list[list[str]]:
    """Timed by curl, with the two servers asked in turn. The idle one uses no CPU."""
    ours = on_head(f"cat /proc/$(systemctl show -P MainPID {layout.SERVER_UNIT})/cmdline").split("\0")[:-1]
    started = f"setsid {shlex.join([*ours, '--port', str(BY_HAND)])} < /dev/null > /dev/null 2>&1 & echo $!"
    pid = on_head(started).strip()
    body = json.dumps({"prompt": "Once upon a time", "max_tokens": TOKENS, "ignore_eos": True, "temperature": 0})
    rates: dict[int, list[float]] = {OURS: [], BY_HAND: []}
    try:
        on_head(f"curl -sf --retry 60 --retry-delay 1 --retry-all-errors localhost:{BY_HAND}/health")
        for number in range(rounds + 1):
            for port in sorted(rates, reverse=bool(number % 2)):
                timed = f"curl -sf -o /dev/null -w '%{{time_total}}' localhost:{port}/v1/completions -d @-"
                rates[port].append(TOKENS / float(on_head(timed, body)))
    finally:
        on_head(f"kill {pid}")
    under, hand = (median(each[1:]) for each in rates.values())
    spreads = [figures.number(figures.spread(each[1:]), "%", 1) for each in rates.values()]
    return [
        ["", "under sublet", "by hand", "difference"],
        ["Tokens/s, one stream", f"{under:.2f}", f"{hand:.2f}", f"{under / hand - 1:+.1%}"],
        ["Spread", *spreads, ""],
    ]


def divergences(sweep: Path) -> list[list[str]]:
    """llama-perplexity reads the same texts, and compares the second half of each 128 tokens."""
    ours = {each["name"]: each.get("quality") for each in json.loads(sweep.read_text())["variants"]}
    eight, four = (f"$(ls /data/*/checkpoints/*/granite*{each}.gguf | head -n 1)" for each in ("Q8_0", "Q4_0"))
    folder = on_head("d=$(mktemp -d) && cat > $d/text && echo $d", "\n\n".join(Settings().texts())).strip()
    usual = f"llama-perplexity -c 128 -b 128 -t 2 --kl-divergence-base {folder}/base"
    rows = [["Against 8 bits", "sublet's KL", "llama-perplexity's", "sublet's top-1", "llama-perplexity's"]]
    try:
        on_head(f"{usual} -f {folder}/text -m {eight}")
        for name, model in (("baseline", eight), ("4-bit", four), ("half-the-experts", f"{eight} {HALF}")):
            said = on_head(f"{usual} --kl-divergence -m {model} 2>&1")
            kl, top = (float(re.findall(rf"{each}: +(-?[\d.]+)", said)[-1]) for each in (r"Mean +KLD", "Same top p"))
            rows.append([name, f"{ours[name]['kl']:.4f}", f"{kl:.4f}", f"{ours[name]['top1']:.1%}", f"{top:.1f}%"])
    finally:
        on_head(f"rm -r {folder}")
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="of the speeds; 0 leaves them out")
    parser.add_argument("--sweep", type=Path, help="the sweep.json with sublet's divergences")
    parser.add_argument("--head", default="node-a", help="the lab node that serves it")
    options = parser.parse_args()
    if options.rounds:
        print(*figures.aligned(speeds(options.rounds)), "", sep="\n", flush=True)
    if options.sweep:
        print(*figures.aligned(divergences(options.sweep)), sep="\n")
