# Three ways to run the reference model at 4 bits, against the FP8 trial. None of these has run on a GPU.
# runbooks/fastest.md says how to run it.

bench: {concurrency: 4, passes: 3}
margin: 30m

variants:
  nvfp4:
    trial: qwen3.5-397b-nvfp4
  gptq:
    trial: qwen3.5-397b-gptq
  gguf-one-card:
    trial: qwen3.5-397b-gguf
