"""SGLang with KTransformers' kt-kernel, which computes most experts on the head's CPUs. Read from 0.7.2."""

from collections.abc import Iterator, Mapping

from sublet.engines import Engine, Flags, serve_flags
from sublet.engines.vllm import log_lines
from sublet_node import layout

# SGLang takes a key only as a flag, and logs its flags. So it is never told the key: its own guard is put
# in front of its routes before it starts.
_WITH_KEY = """
import os, runpy, sglang.launch_server
from sglang.srt.entrypoints.http_server import app
from sglang.srt.utils.auth import add_api_key_middleware
add_api_key_middleware(app, api_key=os.environ.pop("SUBLET_API_KEY"), admin_api_key=None)
runpy.run_module("sglang.launch_server", run_name="__main__")
"""
# Without abbreviations, since sublet knows a flag only by its whole name.
_FLAG_CHECK = """
import argparse, json, sys
from sglang.srt.server_args import ServerArgs

def complain(message):
    raise ValueError(message)

parser, errors = argparse.ArgumentParser(allow_abbrev=False), []
parser.error = complain
ServerArgs.add_cli_args(parser)
for words in json.loads(sys.argv[1]):
    try:
        parser.parse_args(words[3:])
    except ValueError as error:
        errors.append(str(error))
print(json.dumps({"errors": errors}))
"""
_REFUSED = {
    "model-path": "sublet gives it the staged weights",
    "admin-api-key": "it would show in the process list and the log",
    "grpc-mode": "sublet speaks HTTP",
    "encoder-only": "it would not complete text",
    "delete-ckpt-after-loading": "use invoke checkpoint.delete",
}
_NVCC_FIX = "Install the CUDA toolkit, 12.8 or later, at sublet_cuda_home."
_CAUSES = {
    "The memory capacity is unbalanced": {"id": "gpu-busy", "fix": "Run invoke trial.quiet, and read nvidia-smi."},
    "CUDA out of memory": {"id": "gpu-short", "fix": "Lower kt-num-gpu-experts or chunked-prefill-size."},
    "Not enough memory": {"id": "gpu-short", "fix": "Lower kt-num-gpu-experts, or raise mem-fraction-static."},
    "std::bad_alloc": {"id": "ram-short", "fix": "Have memory freed on the head, or use a smaller checkpoint."},
    "Could not find nvcc": {"id": "compiler-missing", "fix": _NVCC_FIX},
    "Failed to find C compiler": {"id": "compiler-missing", "fix": log_lines.C_COMPILER_FIX},
    "No writable sgl-kernel-kt payload cache": {"id": "disk-space", "fix": "Free 4 GB in the head's store."},
    "NCCL error": {"id": "server-failed", "fix": 'Set NCCL_P2P_DISABLE: "1" in sublet_env.'},
}


class SglangKt(Engine):
    name = "sglang-kt"
    title = "SGLang"
    packages = ("sglang-kt", "kt-kernel", "ktransformers", "torch")
    keeps_experts_in_ram = True
    default_flags = {
        "host": "127.0.0.1",
        "port": 8000,
        "kt-weight-path": layout.MODEL,
        "skip-server-warmup": True,  # or the cold request would not be cold
        "enable-metrics": True,  # by which a benchmark notices others' requests
    }
    share_flag = "mem-fraction-static"
    sequences_flag = "max-running-requests"
    flag_check = _FLAG_CHECK
    flag_help = "python -m sglang.launch_server --help"
    api_key_variable = "SUBLET_API_KEY"
    unguarded = "/health_generate, which runs inference, and /metrics"
    nvcc_fix = _NVCC_FIX

    signatures = ("server_args=ServerArgs(", "sglang/srt/")
    fatal_lines = ("Scheduler hit an exception", "Received sigquit from a child process")
    known_causes = [{"line": line, **cause} for line, cause in _CAUSES.items()]
    memory_lines = ("Load weight end", "KV Cache is allocated")

    def requirements(self, releases: Mapping[str, str]) -> list[str]:
        # sglang-kt does not ask for ktransformers, whose wheel holds a part of its GPU kernels.
        return [f"{name}=={releases['sglang_kt']}" for name in ("sglang-kt", "ktransformers")]

    def command(self, flags: Flags, has_key: bool) -> list[str]:
        launcher = ["-c", _WITH_KEY] if has_key else ["-m", "sglang.launch_server"]
        given = {name: value for name, value in flags.items() if value is not False}  # No switch has a --no- form.
        return ["python", *launcher, "--model-path", layout.MODEL, *serve_flags.arguments(given)]

    def problems(self, flags: Flags, has_key: bool) -> Iterator[str]:
        yield from (f"{name} is not supported: {why}" for name, why in _REFUSED.items() if flags.get(name))
        if flags.get("nnodes") not in (None, 1):
            yield "nnodes must be 1: it runs on the head alone"
        if has_key and flags.get("tokenizer-worker-num") not in (None, 1):
            yield "tokenizer-worker-num must be 1 with api_key_file: further workers would not ask for the key"
        if has_key and flags["skip-server-warmup"] is not True:
            yield "skip-server-warmup must be true with api_key_file: the warm-up request has no key"

    def environment(self, address: str, cache: str) -> dict[str, str]:
        return {
            "SGLANG_HOST_IP": "127.0.0.1",
            "SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION": "0",  # or each look at /health would run the model
            # It refuses any model that can take images with the cuDNN that its own torch pins. Text never uses cuDNN.
            "SGLANG_DISABLE_CUDNN_CHECK": "1",
            "SGLANG_DG_CACHE_DIR": f"{cache}/deep_gemm",
            "TORCH_EXTENSIONS_DIR": f"{cache}/torch_extensions",
            **serve_flags.cache_environment(cache),
        }

    def cuda_major(self, release: str) -> int:
        return 12

    def needs_nvcc(self, flags: Flags, capability: int) -> bool:
        return True  # It compiles kernels of its own, whatever the attention backend.


ENGINE = SglangKt()
