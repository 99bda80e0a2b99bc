# A real mixture-of-experts model on llama.cpp, on the CPUs of the lab's head. Nothing of the engine is a stand-in.
engine: llama-cpp

# invoke lab.build --what gguf converts ibm-granite/granite-3.1-1b-a400m-instruct to this file, and to 4 bits beside it.
model:
  source: ~/.cache/sublet/gguf/granite-3.1-1b-a400m-Q8_0.gguf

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
