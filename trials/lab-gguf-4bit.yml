# lab-gguf at 4 bits, for its sweep.
engine: llama-cpp

model:
  source: ~/.cache/sublet/gguf/granite-3.1-1b-a400m-Q4_0.gguf

runtime:
  llama_cpp: "9222"
  conda: ["llama.cpp * cpu*"]
  lock: locks/lab-gguf.json

serve:
  ctx-size: 2048
  parallel: 4
  n-cpu-moe: auto
  threads: 1

# With half its experts the model no longer knows the capital of France, and its sweep is to measure that.
known_answer: {prompt: "Monday, Tuesday, Wednesday,", expect: Thursday}

# This build has no CUDA, and no vector instructions beyond SSE3.
waive: [slow-build]

object_store: 256MiB
start_timeout: 5m
lease: 2h
