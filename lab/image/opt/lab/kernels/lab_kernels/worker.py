"""The CPU worker of vLLM 0.19.1, over the lab's kernels."""

from typing import Any

import torch
from vllm import _custom_ops as ops
from vllm.model_executor.layers.rotary_embedding.base import RotaryEmbedding
from vllm.utils import cpu_triton_utils
from vllm.v1.worker.cpu_worker import CPUWorker

from lab_kernels import claims, kernels

cpu_triton_utils.compute_slot_mapping_kernel.func = kernels.map_slots
ops.cpu_attn_get_scheduler_metadata = lambda **_: None
ops.cpu_attn_reshape_and_cache = kernels.store
ops.cpu_attention_with_kv_cache = kernels.attend
RotaryEmbedding.forward_cpu = RotaryEmbedding.forward_native


class LabWorker(CPUWorker):
    def init_device(self) -> None:
        self.device = torch.device("cpu")  # vLLM's Ray wrapper requires one
        if self.parallel_config.use_ray:
            import ray

            [gpu] = ray.get_runtime_context().get_accelerator_ids()["GPU"]
        else:
            gpu = claims.visible(self.local_rank)
        claims.hold(gpu)
        super().init_device()

    def load_model(self, **options: Any) -> None:
        """vLLM reports the size of the weights only on a GPU. Tied weights share their storage, and count once."""
        super().load_model(**options)
        storages = (each.untyped_storage() for each in self.get_model().parameters())
        held = sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())
        print(f"lab: rank {self.rank} holds {held} bytes of weights", flush=True)
