"""Flags under `serve`, which every engine takes in vLLM's manner, and those of them that sublet itself reads."""

import json
from collections.abc import Mapping
from typing import Any

Flags = Mapping[str, Any]
SECRET_FLAGS = {
    "api-key": "put the key in a file and name it with api_key_file",
    "hf-token": "log in to the hub on the controller; vLLM never contacts it",
}
GPU_COUNT_FLAGS = ("tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size")
CONTEXT_PARALLEL_FLAG = "prefill-context-parallel-size"
OFFLOAD_FLAG = "cpu-offload-gb"
CPU_EXPERTS_FLAG = "n-cpu-moe"
AUTO_FLAGS = (OFFLOAD_FLAG, CPU_EXPERTS_FLAG)
# The only switches that have no --no- form.
_ONE_WAY_SWITCHES = {"disable-log-stats", "aggregate-engine-logging", "headless", "grpc"}
# Values of load-format that can bypass the page cache. Each needs the package of its name.
DIRECT_LOADERS = ("fastsafetensors", "instanttensor")


def arguments(flags: Flags) -> list[str]:
    """Flags as vLLM reads them from a --config file, except that `false` switches a flag off."""
    words: list[str] = []
    for name, value in flags.items():
        if value is None or (value == [] and "." not in name):
            continue
        if "." in name:  # vLLM takes the next word as its value, whatever that is.
            items = value if isinstance(value, list) and name.endswith("+") else [value]
            words += [f"--{name}", ",".join(i if isinstance(i, str) else json.dumps(i) for i in items)]
        elif str(value).startswith("-") and not str(value)[1:].isdecimal():  # or it would be read as a flag
            words.append(f"--{name}={value}")
        elif value is True:
            words.append(f"--{name}")
        elif value is False:
            if name not in _ONE_WAY_SWITCHES and not name.startswith("no-"):
                words.append(f"--no-{name}")
        else:
            items = value if isinstance(value, list) else [value]
            words += [f"--{name}", *(json.dumps(i) if isinstance(i, dict) else str(i) for i in items)]
    return words


def gpus_needed(flags: Flags) -> int:
    count = 1
    for name in (*GPU_COUNT_FLAGS, CONTEXT_PARALLEL_FLAG):
        count *= flags.get(name, 1)
    return count


def auto_flag(flags: Flags) -> str | None:
    """This value is ours. The plan replaces it before the engine sees it."""
    return next((name for name in AUTO_FLAGS if str(flags.get(name)).lower() == "auto"), None)


def wants_auto_offload(flags: Flags) -> bool:
    return bool(auto_flag(flags))


def offloads(flags: Flags) -> bool:
    prefetches = flags.get("offload-group-size") and flags.get("offload-backend") != "uva"
    return bool(prefetches) or str(flags.get(OFFLOAD_FLAG) or 0) not in ("0", "0.0")


def gpu_share(flags: Flags) -> float:
    """vLLM starts only when this share of each GPU's memory is free."""
    return float(flags.get("gpu-memory-utilization", 0.9))


def endpoint(flags: Flags) -> dict[str, Any]:
    """Where a client on the head finds the server."""
    name = flags["served-model-name"]
    return {
        "host": {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(flags["host"], flags["host"]),
        "port": flags["port"],
        "model": str(name[0] if isinstance(name, list) else name),
    }


def cache_environment(cache: str) -> dict[str, str]:
    """For the libraries under any engine: compiled kernels outlive the loan, and nothing calls out."""
    return {
        "TRITON_CACHE_DIR": f"{cache}/triton",
        "TORCHINDUCTOR_CACHE_DIR": f"{cache}/inductor",
        "FLASHINFER_WORKSPACE_BASE": cache,
        "CUDA_CACHE_PATH": f"{cache}/cuda",
        "XDG_CACHE_HOME": cache,
        "HF_HUB_OFFLINE": "1",
        "DO_NOT_TRACK": "1",
    }
