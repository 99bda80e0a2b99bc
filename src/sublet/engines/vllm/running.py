"""vLLM's command, the variables that it reads, and what it needs of a node."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from packaging.version import Version

from sublet.engines.serve_flags import Flags, arguments, cache_environment
from sublet_node import layout

DEFAULT_FLAGS = {"host": "127.0.0.1", "port": 8000, "distributed-executor-backend": "ray"}
LAYER_SPLIT_VARIABLE = "VLLM_PP_LAYER_PARTITION"
ADDRESS_VARIABLE = "VLLM_HOST_IP"
MOE_CONFIGS_VARIABLE = "VLLM_TUNED_CONFIG_FOLDER"
V2_RUNNER = "VLLM_USE_V2_MODEL_RUNNER"
V2_EXECUTOR = "VLLM_USE_RAY_V2_EXECUTOR_BACKEND"
SAMPLER_VARIABLE = "VLLM_USE_FLASHINFER_SAMPLER"
TIMEOUT_VARIABLES, USUAL_TIMEOUT = ("RAY_CGRAPH_get_timeout", "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS"), 300
UNROUNDED_PINNING = "VLLM_WEIGHT_OFFLOADING_DISABLE_PIN_MEMORY"

# An existing environment is adopted only if these are the locked releases.
DECISIVE_PACKAGES = ("ray", "vllm", "torch")


def command(flags: Flags) -> list[str]:
    return ["vllm", "serve", layout.MODEL, *arguments(flags)]


def ignores_offload(vllm: str, variables: Mapping[str, Any]) -> bool:
    return str(variables.get(V2_RUNNER)) == "1" and bool(vllm) and Version(vllm).release < (0, 28)


def split_environment(layer_split: Sequence[int] | None) -> dict[str, str]:
    """vLLM has no flag for it."""
    return {LAYER_SPLIT_VARIABLE: ",".join(map(str, layer_split))} if layer_split else {}


def node_environment(address: str, cache: str) -> dict[str, str]:
    """For the unit on each node from which the workers descend."""
    return {
        ADDRESS_VARIABLE: address,
        "VLLM_CONFIG_ROOT": layout.ENGINE_CONFIG,
        "VLLM_CACHE_ROOT": f"{cache}/vllm",
        "VLLM_NO_USAGE_STATS": "1",
        **cache_environment(cache),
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
    if built_for := re.search(r"\+.*cu(1[23])\d", vllm):
        return int(built_for[1])
    return 12 if Version(vllm).release < (0, 20) else 13


def ptx_driver(vllm: str) -> int | None:
    """The usual wheels for CUDA 12 are built with 12.9, whose PTX is 8.8. Those for 13 need no more than CUDA does."""
    return None if cuda_major(vllm) > 12 else 570 if "cu128" in vllm else 575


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
