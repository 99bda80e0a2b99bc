"""What sublet knows of vLLM: its flags, environment and patches. engine_log.py has its log lines."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from packaging.version import Version

from sublet_node import layout

Flags = Mapping[str, Any]

DEFAULT_FLAGS = {"host": "127.0.0.1", "port": 8000, "distributed-executor-backend": "ray"}
SECRET_FLAGS = {
    "api-key": "put the key in a file and name it with api_key_file",
    "hf-token": "log in to the hub on the controller; vLLM never contacts it",
}
GPU_COUNT_FLAGS = ("tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size")
OFFLOAD_FLAG = "cpu-offload-gb"
LAYER_SPLIT_VARIABLE = "VLLM_PP_LAYER_PARTITION"
ADDRESS_VARIABLE = "VLLM_HOST_IP"
MOE_CONFIGS_VARIABLE = "VLLM_TUNED_CONFIG_FOLDER"
V2_RUNNER = "VLLM_USE_V2_MODEL_RUNNER"
UNROUNDED_PINNING = "VLLM_WEIGHT_OFFLOADING_DISABLE_PIN_MEMORY"
# The only switches that have no --no- form.
_ONE_WAY_SWITCHES = {"disable-log-stats", "aggregate-engine-logging", "headless", "grpc"}

# An existing environment is adopted only if these are the locked releases.
DECISIVE_PACKAGES = ("ray", "vllm", "torch")
# Values of load-format that can bypass the page cache. Each needs the package of its name.
DIRECT_LOADERS = ("fastsafetensors", "instanttensor")

# A patch swaps one piece of one module's source. The same description drives the edit of the
# file and the import hook. `before` and `after` are one line each, so line numbers hold.
PATCHES: dict[str, dict[str, Any]] = {
    "offload-hybrid-kv": {
        "name": "offload-hybrid-kv",
        "module": "vllm.v1.worker.gpu_model_runner",
        "flag": "SUBLET_ALLOW_HYBRID_OFFLOAD",
        "before": "assert self.offload_config.uva.cpu_offload_gb == 0, (",
        "after": (
            'assert __import__("os").environ.get("SUBLET_ALLOW_HYBRID_OFFLOAD") == "1"'
            " or self.offload_config.uva.cpu_offload_gb == 0, ("
        ),
        # Upstream removed the assertion in 0.20 and kept its method; 0.34 removed the whole module.
        "obstacle": "Cannot re-initialize the input batch",
        "landmark": "def may_reinitialize_input_batch(",
        "successor": "vllm.v1.worker.gpu.model_runner",
    }
}


def arguments(flags: Flags) -> list[str]:
    """Flags as vLLM reads them from a --config file, except that `false` switches a flag off."""
    words: list[str] = []
    for name, value in flags.items():
        if value is None or value == []:
            continue
        if value is True:
            words.append(f"--{name}")
        elif value is False:
            if name not in _ONE_WAY_SWITCHES and not name.startswith("no-"):
                words.append(f"--no-{name}")
        else:
            items = value if isinstance(value, list) else [value]
            words += [f"--{name}", *(json.dumps(i) if isinstance(i, dict) else str(i) for i in items)]
    return words


def command(flags: Flags) -> list[str]:
    return ["vllm", "serve", layout.MODEL, *arguments(flags)]


def gpus_needed(flags: Flags) -> int:
    count = 1
    for name in GPU_COUNT_FLAGS:
        count *= flags.get(name, 1)
    return count


def wants_auto_offload(flags: Flags) -> bool:
    """This value is ours. The plan replaces it before vLLM sees it."""
    return str(flags.get(OFFLOAD_FLAG)).lower() == "auto"


def offloads(flags: Flags) -> bool:
    prefetches = flags.get("offload-group-size") and flags.get("offload-backend") != "uva"
    return bool(prefetches) or str(flags.get(OFFLOAD_FLAG) or 0) not in ("0", "0.0")


def ignores_offload(vllm: str, variables: Mapping[str, Any]) -> bool:
    return str(variables.get(V2_RUNNER)) == "1" and Version(vllm).release < (0, 28)


def split_environment(layer_split: Sequence[int] | None) -> dict[str, str]:
    """For the server, which passes it on to its workers. vLLM has no flag for it."""
    return {LAYER_SPLIT_VARIABLE: ",".join(map(str, layer_split))} if layer_split else {}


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


def node_environment(address: str, cache: str) -> dict[str, str]:
    """For each node's Ray unit, from which its workers descend."""
    return {
        ADDRESS_VARIABLE: address,
        "VLLM_CONFIG_ROOT": layout.ENGINE_CONFIG,
        "VLLM_CACHE_ROOT": f"{cache}/vllm",
        "VLLM_NO_USAGE_STATS": "1",
        **cache_environment(cache),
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


def needs_nvcc(flags: Flags, capability: int) -> bool:
    """Whether vLLM takes FlashInfer, which compiles after the weights load, on GPUs of that major capability."""
    config = flags.get("attention-config")
    chosen = flags.get("attention-backend") or flags.get("attention-config.backend")
    if chosen := chosen or (isinstance(config, dict) and config.get("backend")):
        return str(chosen).upper().startswith("FLASHINFER")
    # FlashAttention has an FP8 cache only on Hopper.
    return capability == 10 or (str(flags.get("kv-cache-dtype")).startswith("fp8") and capability != 9)


def cuda_major(vllm: str) -> int:
    """Of the torch that this release's wheel pins."""
    return 12 if Version(vllm).release < (0, 20) else 13


def driver_environment(patches: Sequence[str]) -> dict[str, str]:
    """`vllm serve` has no flag for a runtime environment, but ray.init reads one from this variable."""
    if not patches:
        return {}
    variables = {PATCHES[name]["flag"]: "1" for name in patches}
    # Ray expands ${PYTHONPATH} on each node, so a node's own entries survive.
    variables["PYTHONPATH"] = f"{layout.HOOK}:${{PYTHONPATH}}"
    return {"RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps({"runtime_env": {"env_vars": variables}})}


# The driver overwrites its workers' variables with its own, except those listed in this file.
NODE_LOCAL_VARIABLES_FILE = f"{layout.ENGINE_CONFIG}/ray_non_carry_over_env_vars.json"
API_KEY_VARIABLE = "VLLM_API_KEY"

# Run by the trial's interpreter with a list of argument lists; prints the parser's complaint for each.
FLAG_CHECK = """
import json, sys
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser

def complain(self, message):
    raise ValueError(message)

FlexibleArgumentParser.error = complain
parser, serve, errors = FlexibleArgumentParser(), ServeSubcommand(), []
serve.subparser_init(parser.add_subparsers(dest="subparser"))
for words in json.loads(sys.argv[1]):
    try:
        serve.validate(parser.parse_args(words[1:]))
    except (TypeError, ValueError) as error:
        errors.append(str(error))
print(json.dumps({"errors": errors}))
"""
