"""The expert store and the replay, against what one would use without them. Linux only; needs the machine alone.

python benchmarks/experts.py [read] [generate] [replay] [--model ID_OR_FOLDER]
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import safe_open

from sublet.experts import MIB, locality, model, replay, shards, sources, tracer
from sublet.experts.routing import Request, Routing
from sublet.experts.store import Store

PROMPT = "Explain why the sea is salty."
ROUNDS = 5


def make_cold(*folders: Path) -> None:
    for file in (each for folder in folders for each in folder.rglob("*") if each.is_file()):
        with file.open("rb") as stream:
            os.fsync(stream.fileno())
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def read_with_dd(folder: Path) -> int:
    files = list(folder.glob("*.safetensors"))
    for file in files:
        subprocess.run(["dd", f"if={file}", "of=/dev/null", "bs=16M", "iflag=direct", "status=none"], check=True)
    return sum(file.stat().st_size for file in files)


def read_with_safetensors(folder: Path) -> int:
    loaded = []
    for file in folder.glob("*.safetensors"):
        with safe_open(file, "pt") as shard:
            # Without the copy, a tensor is only mapped and nothing is read.
            loaded += [shard.get_tensor(name).clone() for name in shard.offset_keys()]
    return sum(each.nbytes for each in loaded)


def read_with_store(folder: Path) -> int:
    """Every expert once, in random order and eight at a time, through a cache of a quarter of them."""
    found = shards.index(folder)
    order = np.random.default_rng(0).permutation(len(found.experts)).tolist()
    with closing(Store(found, sum(found.sizes) // 4)) as store:
        for start in range(0, len(order), 8):
            list(store.fetch(order[start : start + 8]))
    return store.counts.bytes_read


def read(folder: Path, _: argparse.Namespace) -> None:
    readers = {"dd iflag=direct": read_with_dd, "safetensors": read_with_safetensors, "store": read_with_store}
    speeds: dict[str, list[float]] = {name: [] for name in readers}
    for _round in range(ROUNDS):
        for name, reader in readers.items():
            make_cold(folder)
            size, seconds = timed(reader, folder)
            speeds[name].append(size / seconds / 1e9)
    print(f"Cold reads in GB/s: median of {ROUNDS} rounds (range), and the store's speed as a multiple")
    for name, each in speeds.items():
        ratio = statistics.median(speeds["store"]) / statistics.median(each)
        print(f"  {name:<16}{statistics.median(each):5.2f} ({min(each):.2f} to {max(each):.2f}) {ratio:6.2f}x")


def decode(folder: Path, way: str, dtype: torch.dtype, options: argparse.Namespace) -> dict[str, Any]:
    """In a process of its own, for its peak memory. Both ways get the dense weights plus the same budget."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    found = shards.index(folder)
    budget = int(options.resident * sum(found.sizes))
    prompt = tracer.encode(transformers.AutoTokenizer.from_pretrained(folder), PROMPT)
    with tempfile.TemporaryDirectory(dir=options.scratch) as offload:
        if way == "store":
            loaded, _ = model.load(Store(found, budget), dtype)
        else:
            memory = {"cpu": tracer.dense_bytes(found, dtype) + budget}
            loaded = transformers.AutoModelForCausalLM.from_pretrained(
                folder, dtype=dtype, device_map="auto", max_memory=memory, offload_folder=offload
            )
        generating = tracer.greedy(loaded, prompt, torch.device("cpu"))
        tokens, seconds = [next(generating)], 0.0
        for _token in range(options.tokens):
            # Otherwise the page cache would hold the whole model for accelerate, outside any budget.
            if way != "accelerate, page cache allowed":
                make_cold(folder, Path(offload))
            token, took = timed(next, generating)
            tokens, seconds = [*tokens, token], seconds + took
    return {"speed": options.tokens / seconds, "peak": tracer.peak_memory() // MIB, "tokens": tokens}


def generate(folder: Path, options: argparse.Namespace) -> None:
    print(f"Tokens/s over {options.tokens} tokens, with memory for {options.resident:.0%} of the experts")
    for dtype in options.dtype.split(","):
        runs = {}
        for way in ("store", "accelerate", "accelerate, page cache allowed"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                run = runs[way] = process.submit(decode, folder, way, getattr(torch, dtype), options).result()
            same = "same tokens" if run["tokens"] == runs["store"]["tokens"] else "other tokens"
            ratio = runs["store"]["speed"] / run["speed"]
            print(f"  {dtype:<9}{way:<31}{run['speed']:5.2f} {ratio:6.2f}x  peak {run['peak']} MiB, {same}", flush=True)


def replay_a_million(_: Path, __: argparse.Namespace) -> None:
    """The reference model's shape. Random routing is the slow case, because nearly every use evicts."""
    shape = Routing("", 512, [Request(np.zeros((1667, 60, 10), np.int64), 0)], [12 * MIB] * 60)
    routing = shape.at_random()
    _, seconds = timed(lambda: routing.batches)
    print(f"Seconds to replay {routing.decoded.size:,} expert uses, after {seconds:.1f} s to batch them")
    for name, policy in locality.POLICIES.items():
        times = [timed(replay.replay, routing, policy, int(share * sum(routing.sizes)))[1] for share in locality.SHARES]
        print(f"  {name:<10}{max(times):5.1f} at the slowest budget, {sum(times):5.1f} for all {len(times)}")


def main() -> None:
    parts = {"read": read, "generate": generate, "replay": replay_a_million}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    parser.add_argument("--model", default="ibm-granite/granite-3.1-1b-a400m-instruct")
    parser.add_argument("--resident", type=float, default=0.25)
    parser.add_argument("--tokens", type=int, default=8)
    parser.add_argument("--dtype", default="float32,bfloat16")
    parser.add_argument("--scratch", default="/var/tmp", help="for accelerate's files; on the model's disk")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {', '.join(unknown)}")
    transformers.logging.disable_progress_bar()
    folder = Path(options.model if os.path.isdir(options.model) else sources.download(options.model))
    print(f"{options.model}; torch {torch.__version__} with {torch.get_num_threads()} threads")
    for name in options.parts or parts:
        parts[name](folder, options)


if __name__ == "__main__":
    main()
