"""The CPU worker of vLLM 0.36.0, over the lab's kernels."""

import torch
from vllm import _cpu_ops as ops
from vllm.model_executor.layers.rotary_embedding.base import RotaryEmbedding
from vllm.v1.worker.cpu_worker import CPUWorker

from lab_kernels import batches, claims, kernels

torch.ops._C.init_cpu_memory_env = lambda _nodes: None
ops.cpu_attn_get_scheduler_metadata = lambda **_: None
ops.cpu_attn_reshape_and_cache = kernels.store
ops.cpu_attention_with_kv_cache = kernels.attend
ops.gather_block_table_cpu = batches.gather_blocks
ops.compute_slot_mapping_cpu = batches.map_slots
ops.prepare_prefill_inputs_cpu = batches.take_prompts
ops.prepare_pos_seq_lens_cpu = batches.number_tokens
ops.combine_sampled_and_draft_tokens_cpu = batches.take_sampled
ops.post_update_cpu = batches.advance
ops.gumbel_sample_cpu = batches.sample
RotaryEmbedding.forward_cpu = RotaryEmbedding.forward_native


class CurrentWorker(CPUWorker):
    def init_device(self) -> None:
        claims.hold(claims.visible(self.local_rank))
        super().init_device()
