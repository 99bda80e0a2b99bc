"""A trial's own environment variables."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

_SECRET = re.compile(r"(\w+_)?((?<!PER_)TOKEN|API_KEY|SECRET|PASSWORD|ACCESS_KEY)(_ID|_KEY)?")
# sublet works these out for each node, and one value for all would be wrong.
_OF_A_NODE = {
    "CUDA_VISIBLE_DEVICES": "lend GPUs with sublet_gpus in the inventory",
    **dict.fromkeys(
        ("VLLM_HOST_IP", "NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME", "RAY_ADDRESS"),
        "it comes from sublet_fabric_interface in the inventory",
    ),
    "VLLM_PP_LAYER_PARTITION": "give layer_split",
    **dict.fromkeys(("HOME", "TMPDIR", "USER", "PATH"), "if a node needs another, set it in sublet_env"),
}


def objection(name: str) -> str | None:
    """Why a trial may not set it, in words that follow its name."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        return "is not a variable's name"
    if _SECRET.fullmatch(name):
        return "is a secret, and others can read the script that would hold it; for the server's key use api_key_file"
    return f"is set by sublet; {_OF_A_NODE[name]}" if name in _OF_A_NODE else None


def _variables(given: Any) -> Any:
    if not isinstance(given, dict):
        raise ValueError('give each variable with its value, as in {VLLM_USE_DEEP_GEMM: "0"}')
    for name, value in given.items():
        if why := objection(str(name)):
            raise ValueError(f"{name} {why}")
        if not isinstance(value, str | int | float) or "\0" in str(value):
            raise ValueError(f"{name} needs one value")
    return {name: str(value) for name, value in given.items()}


Variables = Annotated[dict[str, str], BeforeValidator(_variables)]
