# The lab's trial with no Ray: three launchers of one GPU each, two of them on node-a.
model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct
  revision: main

# The official vLLM wheel, over a CPU build of PyTorch and without its CUDA dependencies.
runtime:
  python: "3.12.3"
  vllm: "0.19.1"
  as_of: 2026-04-29
  conda: ["pytorch ==2.10.0 cpu_generic*", "numpy<2.3"]
  without:
    - cupy-cuda12x
    - flashinfer-cubin
    - flashinfer-python
    - nvidia-cudnn-frontend
    - nvidia-cutlass-dsl
    - quack-kernels
    - torch
    - torchaudio
    - torchvision
  lock: locks/lab-no-ray.json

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
