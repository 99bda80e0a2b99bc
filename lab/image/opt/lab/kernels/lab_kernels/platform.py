"""vLLM's CPU platform, placed on the lab's stand-in GPUs."""

import os
from typing import Any

from vllm.platforms.cpu import CpuPlatform

KV_CACHE_BYTES = 256 << 20


class LabPlatform(CpuPlatform):
    ray_device_key = "GPU"

    @classmethod
    def device_count(cls) -> int:
        """Without Ray, vLLM tells by this which workers share a launcher."""
        return len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))

    @classmethod
    def import_kernels(cls) -> None:
        """Those in the wheel need CUDA."""

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        from vllm.config import CompilationMode

        # Binding threads takes a compiled op, and the default channel between stages takes NCCL.
        os.environ.update(VLLM_CPU_OMP_THREADS_BIND="nobind", VLLM_USE_RAY_COMPILED_DAG_CHANNEL_TYPE="shm")
        vllm_config.compilation_config.mode = CompilationMode.NONE
        parallel = vllm_config.parallel_config
        parallel.worker_cls = "lab_kernels.worker.LabWorker"
        # The parent class replaces any executor that it sees with multiprocessing.
        executor, parallel.distributed_executor_backend = parallel.distributed_executor_backend, None
        super().check_and_update_config(vllm_config)
        parallel.distributed_executor_backend = executor
        vllm_config.cache_config.cpu_kvcache_space_bytes = KV_CACHE_BYTES
