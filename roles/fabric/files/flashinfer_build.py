"""Builds and loads the FlashInfer modules that vLLM would build after loading the weights. It takes no GPU memory.

They go to the server's own cache, so the server finds them ready.
"""

import importlib.util
import json
import os
import shutil
import sys
from collections.abc import Iterator
from typing import Any

FETCHES = "flashinfer-cubin is not installed, so workers may fetch kernels from NVIDIA as they start."


def has(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def modules(shapes: list[dict[str, Any]], sampler: bool) -> Iterator[Any]:
    """vLLM decodes with the prefill kernel too. Without a shape, the sampler stands in, to prove the tools."""
    import torch
    from flashinfer.jit import gen_batch_prefill_module
    from flashinfer.jit.sampling import gen_sampling_module

    for shape in shapes:
        dtype, size = getattr(torch, shape["dtype"]), shape["head_size"]
        cached = {"fp8": torch.float8_e4m3fn, "fp8_e4m3": torch.float8_e4m3fn, "fp8_e5m2": torch.float8_e5m2}
        types = (dtype, cached.get(shape["cache"], dtype), dtype, torch.int32)
        for windowed in sorted({False, shape["windowed"]}):
            yield gen_batch_prefill_module("fa2", *types, size, size, 0, windowed, shape["capped"], False)
    if sampler or not shapes:
        yield gen_sampling_module()


def main(attends: bool, shapes: list[dict[str, Any]], sampler: bool) -> str:
    """A remark, if there is one."""
    has_nvcc = shutil.which("nvcc") or os.path.exists(f"{os.environ.get('CUDA_HOME')}/bin/nvcc")
    if not attends and not (has("flashinfer") and (has_nvcc or has("flashinfer_cubin"))):
        return ""  # vLLM then samples with torch.
    import flashinfer  # noqa: F401

    try:
        wanted = list(modules([each for each in shapes if attends and each["head_size"]], sampler))
    except (ImportError, TypeError) as error:
        return f"This FlashInfer could not be built ahead, so it compiles as the server starts: {error}"
    for each in wanted:
        each.build_and_load()
    return "" if has("flashinfer_cubin") else FETCHES


if __name__ == "__main__":
    # The residents are still running, and each job takes a few GiB.
    os.environ.setdefault("MAX_JOBS", str(max(1, min(8, (os.cpu_count() or 1) // 2))))
    os.nice(10)
    print(json.dumps(main(**json.loads(sys.argv[1]))))
