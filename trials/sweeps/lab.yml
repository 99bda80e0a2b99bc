# For trials/lab.yml. Short answers, since CPUs do the work.
bench: {output_tokens: 16, passes: 2}
margin: 2m

variants:
  # vLLM has no FP8 cache on a CPU, so this one fails, and the sweep goes on.
  fp8-cache:
    serve: {kv-cache-dtype: fp8}
  one-stage:
    serve: {pipeline-parallel-size: 1}
  one-stage-one-sequence:
    serve: {pipeline-parallel-size: 1, max-num-seqs: 1}
