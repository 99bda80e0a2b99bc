# The reference model at 4 bits on one card, with most of its experts computed on the head's CPUs. It has not run on a GPU.
engine: llama-cpp

model:
  source: unsloth/Qwen3.5-397B-A17B-GGUF:UD-Q4_K_XL

# sublet takes conda-forge's CUDA build if this release has one, and warns if not. runbooks/fastest.md says when to use an image.
runtime:
  llama_cpp: "9222"

serve:
  split-mode: none
  n-cpu-moe: auto
  ctx-size: 32768
  parallel: 4
  ubatch-size: 2048
  chat-template-kwargs: {enable_thinking: false}

lease: 24h
