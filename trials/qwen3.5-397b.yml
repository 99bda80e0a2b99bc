# The reference trial (technical note PT-TN-2026-010, April 2026), for inventory/example.
model:
  source: Qwen/Qwen3.5-397B-A17B-FP8
  revision: main

# The note gives Python and Ray. vLLM 0.19.1 is the last release with the assertion that it describes.
runtime:
  python: "3.12.3"
  ray: "2.52.1"
  vllm: "0.19.1"
  as_of: 2026-04-29
  lock: locks/qwen3.5-397b.json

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
  kv-cache-dtype: fp8
  language-model-only: true
  enforce-eager: true
  default-chat-template-kwargs: {enable_thinking: false}

# The head's two GPUs first. The note does not give this run's offload. Each of two stages weighs
# about 187 GiB against a budget of 88, so this pins about 224 GiB of the head's RAM.
smoke:
  serve:
    pipeline-parallel-size: 2
    cpu-offload-gb: 112

lease: 24h
