# The reference trial's fallback, for inventory/example: the same checkpoint on the head alone, with most experts
# computed on its CPUs. The note names no settings, so these are ours, and have not been run. See runbooks/fallback.md.
engine: sglang-kt

model:
  source: Qwen/Qwen3.5-397B-A17B-FP8
  revision: main

runtime:
  python: "3.12.3"
  sglang_kt: "0.7.2"
  as_of: 2026-12-25
  lock: locks/qwen3.5-397b-kt.json

serve:
  tensor-parallel-size: 2
  mem-fraction-static: 0.9
  # The checkpoint as it is, with no conversion.
  kt-method: FP8
  # Of each layer's 512. With 60 layers and 12 MiB an expert, that is 56 GiB on each GPU.
  kt-num-gpu-experts: 160
  # Set these from lscpu on the head: its physical cores less a few, and its NUMA nodes.
  kt-cpuinfer: 60
  kt-threadpool-count: 1
  context-length: 2048
  max-running-requests: 4
  chunked-prefill-size: 4096
  attention-backend: triton
  disable-radix-cache: true
  disable-shared-experts-fusion: true
  disable-custom-all-reduce: true

lease: 24h
