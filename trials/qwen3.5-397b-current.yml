# The reference trial on a current vLLM, which needs no patch, for inventory/example. It has not been run.
model:
  source: Qwen/Qwen3.5-397B-A17B-FP8
  revision: main

# Built for CUDA 13, so the driver must be 580 or later.
runtime:
  python: "3.12.3"
  ray: "2.52.1"
  vllm: "0.35.0"
  as_of: 2026-12-25
  lock: locks/qwen3.5-397b-current.json

patches: []

serve:
  tensor-parallel-size: 1
  pipeline-parallel-size: 3
  gpu-memory-utilization: 0.92
  cpu-offload-gb: 64
  cpu-offload-params: [experts]
  max-model-len: 2048
  max-num-seqs: 4
  max-num-batched-tokens: 8192
  kv-cache-dtype: fp8
  language-model-only: true
  enforce-eager: true
  default-chat-template-kwargs: {enable_thinking: false}
  # Off, as it was for this model in 0.19.1, so that the two can be compared.
  enable-prefix-caching: false

lease: 24h
