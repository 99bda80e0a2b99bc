# The lab's trial from a container image: Podman on node-a, and Docker on node-b.
model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct
  revision: main

# invoke lab.build --what image makes it, and locks this name to it.
runtime:
  image: localhost:25000/sublet-lab/vllm:v0.19.1

patches: [offload-hybrid-kv]

serve:
  tensor-parallel-size: 1
  pipeline-parallel-size: 3
  gpu-memory-utilization: 0.92
  cpu-offload-gb: 64
  cpu-offload-params: [experts]
  max-model-len: 2048
  max-num-seqs: 4
  max-num-batched-tokens: 8192
  enforce-eager: true
  dtype: float32
  # Two kinds of attention make the KV cache hybrid, which is what meets vLLM's assertion.
  hf-overrides:
    sliding_window: 512
    layer_types: [
      sliding_attention, full_attention, sliding_attention, full_attention, sliding_attention, full_attention,
      sliding_attention, full_attention, sliding_attention, full_attention, sliding_attention, full_attention,
      sliding_attention, full_attention, sliding_attention, full_attention, sliding_attention, full_attention,
      sliding_attention, full_attention, sliding_attention, full_attention, sliding_attention, full_attention,
      sliding_attention, full_attention, sliding_attention, full_attention, sliding_attention, full_attention,
    ]

# Nothing is really offloaded on a CPU.
waive: [offload-missing]

object_store: 256MiB
start_timeout: 10m
lease: 2h
