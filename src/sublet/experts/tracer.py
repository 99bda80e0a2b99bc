"""Generates answers through the store, and records what that took: the content of a trace file."""

import math
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import transformers

from sublet.experts import FORMAT, MIB, direct, shards
from sublet.experts import model as models
from sublet.experts.job import Job
from sublet.experts.store import Store
from sublet_node.findings import Refusal, refusal
from sublet_node.system import amount


@torch.inference_mode()
def greedy(model: Any, prompt: list[int], device: torch.device) -> Iterator[int]:
    """Without end. The checkpoint's own generation settings could sample, or penalise repeats."""
    tokens, past = prompt, transformers.DynamicCache(config=model.config)
    while True:
        # By position, because releases of transformers name the cache differently.
        step = model(torch.tensor([tokens], device=device), None, None, past, use_cache=True, logits_to_keep=1)
        best = step.logits[0, -1].max(0)
        if not best.values.isfinite():  # Every router would then choose the same experts: a perfect cache.
            fix = "Use --dtype float32 or bfloat16; if you did, run invoke checkpoint.verify on the checkpoint."
            raise refusal("trace-failed", "The model's output is not finite", fix)
        tokens = [int(best.indices)]
        yield tokens[0]


def record(folder: Path, name: str, job: Job, say: Callable[[str], None] = lambda _: None) -> dict[str, Any]:
    try:
        return _record(folder, name, job, say)
    except Refusal:
        raise
    except Exception as error:  # transformers, its tokenizers and its templates raise any kind over a bad file.
        message = f"{name} did not run under transformers {transformers.__version__}: {type(error).__name__}: {error}"
        fix = "Correct what that names: config.json, the tokenizer's files, or a budget too large."
        raise refusal("trace-failed", " ".join(message.split())[:600], fix) from error


def _record(folder: Path, name: str, job: Job, say: Callable[[str], None]) -> dict[str, Any]:
    transformers.logging.set_verbosity_error()
    found = shards.index(folder)
    device = _device(job.device)
    dtype = getattr(torch, job.dtype or ("float32" if device == "cpu" else "bfloat16"))
    total = sum(found.sizes)
    budget = min(total, int(job.budget_mib * MIB if job.budget_mib is not None else job.resident * total))
    dense = dense_bytes(found, dtype)
    _check_room(device, dense, budget)
    tokenizer = _tokenizer(folder)
    prompts, ends = [encode(tokenizer, prompt) for prompt in job.prompts], _end_tokens(folder, tokenizer)

    with closing(Store(found, budget, device)) as store:
        say("loading the dense weights")
        model, experts = models.load(store, dtype, job.prefetch)
        requests, prefill_seconds, decode_seconds, decode_faults = [], 0.0, 0.0, 0
        for number, (text, prompt) in enumerate(zip(job.prompts, prompts, strict=True), 1):
            generating, started = greedy(model, prompt, store.device), time.perf_counter()
            tokens = [next(generating)]
            first, faults_before = time.perf_counter(), store.counts.faults
            while len(tokens) < job.max_tokens and tokens[-1] not in ends:
                say(f"prompt {number} of {len(prompts)}, token {len(tokens)}")
                tokens.append(next(generating))
            prefill_seconds += first - started
            decode_seconds += time.perf_counter() - first
            decode_faults += store.counts.faults - faults_before
            answer = tokenizer.decode(tokens, skip_special_tokens=True)
            said = {"prompt": text, "answer": answer, "tokens": tokens}
            requests.append({**said, "prompt_tokens": len(prompt), "routes": experts.take_routes()})

    # An answer's first token comes from the prompt's pass.
    decoded = sum(len(request["tokens"]) - 1 for request in requests)
    measured = {
        "device": device,
        "dtype": str(dtype).removeprefix("torch."),
        "direct_io": store.reader.direct,
        "prefetch": job.prefetch,
        "budget_mib": budget / MIB,
        **asdict(store.counts),
        "decode_tokens": decoded,
        "decode_faults": decode_faults,
        "prefill_seconds": round(prefill_seconds, 3),
        "tokens_per_second": round(decoded / decode_seconds, 3) if decoded else 0,
        "peak_memory_mib": round(peak_memory() / MIB),
        "peak_device_mib": round(torch.cuda.max_memory_allocated() / MIB) if device == "cuda" else None,
    }
    return {
        "format": FORMAT,
        "model": name,
        "experts": found.per_layer,
        "expert_bytes": found.sizes[:: found.per_layer],
        "dense_bytes": dense,
        "measured": measured,
        "requests": requests,
    }


def peak_memory() -> int:
    """On Linux, getrusage would count the memory of the process that started this one."""
    return _proc("self/status", "VmHWM") if sys.platform == "linux" else resource.getrusage(0).ru_maxrss


def _proc(file: str, field: str) -> int:
    return int(Path("/proc", file).read_text().partition(f"{field}:")[2].split()[0]) << 10


def _device(wanted: str | None) -> str:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise refusal("bad-argument", f"torch {torch.__version__} finds no CUDA device", "Use --device cpu.")
    return wanted or ("cuda" if torch.cuda.is_available() else "cpu")


def dense_bytes(found: shards.Shards, dtype: torch.dtype) -> int:
    for parts in (found.dense, *found.experts):
        for name, extent in parts.items():
            if extent.dtype not in direct.DTYPES:
                message = f"{name} in {extent.file} is of type {extent.dtype}"
                raise refusal("bad-argument", message, f"Give a checkpoint in {', '.join(direct.DTYPES)}.")
    return int(sum(math.prod(extent.shape) for extent in found.dense.values()) * dtype.itemsize)


def _check_room(device: str, dense: int, budget: int) -> None:
    """On a borrowed node, the kernel might answer a shortage by killing a resident."""
    if device == "cuda":
        free = torch.cuda.mem_get_info()[0]
    else:
        free = _proc("meminfo", "MemAvailable") if sys.platform == "linux" else math.inf
    if dense + budget > 0.9 * free:
        message = (
            f"The dense weights ({amount(dense)}) and the budget ({amount(budget)})"
            f" exceed 90% of the {amount(free)} that the {device} device has free"
        )
        raise refusal("trace-failed", message, "Lower --budget-mib, or use --dtype bfloat16.")


def _tokenizer(folder: Path) -> Any:
    try:
        return transformers.AutoTokenizer.from_pretrained(folder)
    except (OSError, ValueError) as error:
        raise shards.damaged(folder, f"its tokenizer cannot be loaded: {str(error).splitlines()[0]}") from error


def _end_tokens(folder: Path, tokenizer: Any) -> set[int]:
    ends = None
    with suppress(OSError):
        ends = transformers.GenerationConfig.from_pretrained(folder).eos_token_id
    return {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}


def encode(tokenizer: Any, prompt: str) -> list[int]:
    if tokenizer.chat_template:
        messages = [{"role": "user", "content": prompt}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    tokens: list[int] = tokenizer.encode(prompt, add_special_tokens=not tokenizer.chat_template)
    if not tokens:
        raise shards.damaged(Path(tokenizer.name_or_path), "its tokenizer files are missing: a prompt gave no tokens")
    return tokens
