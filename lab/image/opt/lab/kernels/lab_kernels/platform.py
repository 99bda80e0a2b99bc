"""vLLM's CPU platform, placed on the lab's stand-in GPUs."""

import os
from typing import Any

from vllm.platforms.cpu import CpuPlatform
from vllm.platforms.interface import CpuArchEnum

KV_CACHE_BYTES = 256 << 20


class LabPlatform(CpuPlatform):
    ray_device_key = "GPU"
    worker = "lab_kernels.worker.LabWorker"
    cache_size = "cpu_kvcache_space_bytes"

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
        parallel.worker_cls = cls.worker
        # The parent class replaces any executor that it sees with multiprocessing.
        executor, parallel.distributed_executor_backend = parallel.distributed_executor_backend, None
        super().check_and_update_config(vllm_config)
        parallel.distributed_executor_backend = executor
        setattr(vllm_config.cache_config, cls.cache_size, KV_CACHE_BYTES)


class CurrentPlatform(LabPlatform):
    worker = "lab_kernels.current_worker.CurrentWorker"
    cache_size = "kv_cache_memory_bytes"

    @classmethod
    def get_cpu_architecture(cls) -> Any:
        """On x86 vLLM wants Triton for CPUs. On others it has a runner that needs only a few compiled ops."""
        return CpuArchEnum.OTHER

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        super().check_and_update_config(vllm_config)
        vllm_config.kernel_config.enable_jit_warmup = False
