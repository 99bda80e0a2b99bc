# The questions that the reference trial left open, the most promising first. None of these has run on a GPU.
# Each variant loads the model again, so allow a long lease, or resume in a later one.

# Twice the trial's four sequences, so that a variant that admits more can show it.
bench: {concurrency: 8, passes: 3}
margin: 30m

variants:
  # Was 64 GiB of offload needed? The plan finds about 26 GiB unused on each GPU.
  offload-48:
    serve: {cpu-offload-gb: 48}
  offload-auto:
    serve: {cpu-offload-gb: auto}
  offload-44:
    serve: {cpu-offload-gb: 44, gpu-memory-utilization: 0.95}

  # Do more sequences fill the pipeline, whose GPUs were idle for half of the time?
  sequences-8:
    serve: {max-num-seqs: 8}

  # What does eager mode cost?
  graphs:
    serve: {enforce-eager: false}

  # Does it pay to copy whole layers ahead, against reading only the routed experts?
  prefetch:
    serve:
      cpu-offload-gb: null
      cpu-offload-params: null
      offload-backend: prefetch
      offload-group-size: 2
      offload-num-in-group: 1
      offload-params: [experts]

  # Should the Max-Q card, which was the busiest, have fewer layers?
  split-21-21-18:
    layer_split: [21, 21, 18]

  # TP against PP. Three GPUs cannot share 32 attention heads, so the plan skips TP 3 and says so.
  tp-3:
    serve: {tensor-parallel-size: 3, pipeline-parallel-size: 1}
  tp-2:
    serve: {tensor-parallel-size: 2, pipeline-parallel-size: 1, cpu-offload-gb: auto}
  pp-2:
    serve: {pipeline-parallel-size: 2, cpu-offload-gb: auto}

  # What does a useful context cost?
  context-32k:
    serve: {max-model-len: 32768}

  # The likely gains together.
  combined:
    serve: {cpu-offload-gb: 48, max-num-seqs: 8, enforce-eager: false}
