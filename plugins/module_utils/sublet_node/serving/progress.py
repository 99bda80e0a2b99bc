"""How far a server has come with its start, in our words. Its log's last line is as often a harmless warning."""

from __future__ import annotations

import re
from collections.abc import Sequence

# What vLLM, SGLang and llama.cpp log in each phase.
_PHASES = {
    "starting the workers": r"Initializing a V\d LLM engine|Init torch distributed begin",
    "loading the weights": r"Starting to load model|Loading .*shards|Load weight begin|load_tensors:|loading model",
    "measuring memory": r"(Model loading|Loading weights) took|Load weight end",
    "compiling kernels": r"Dynamo bytecode transform|Compiling a graph|DeepGEMM warmup",
    "warming up": r"KV cache size|KV Cache is allocated|warming up the model",
    "capturing CUDA graphs": r"Capturing (CUDA graph|batches)|Capture cuda graph begin",
    "opening its port": r"init engine .* took|Started server process",
}


def of(lines: Sequence[str]) -> str:
    for line in reversed(lines):
        for phase, pattern in _PHASES.items():
            if re.search(pattern, line[:300]):
                return f"{phase}, {done[1]}" if (done := re.search(r": +(\d+%)( Completed|\|)", line)) else phase
    return "starting"
