# The reference model at 4 bits, in NVFP4, which should fit inventory/example with no offload. It has not run on a GPU.
model:
  source: nvidia/Qwen3.5-397B-A17B-NVFP4
  revision: main

# That of qwen3.5-397b-current, so the two share an environment. The driver must be 580 or later.
runtime:
  python: "3.12.3"
  ray: "2.52.1"
  vllm: "0.35.0"
  as_of: 2026-12-25
  lock: locks/qwen3.5-397b-current.json

serve:
  pipeline-parallel-size: 3
  gpu-memory-utilization: 0.92
  max-model-len: 8192
  max-num-seqs: 8
  max-num-batched-tokens: 8192
  language-model-only: true
  default-chat-template-kwargs: {enable_thinking: false}

lease: 24h
