---
argument_specs:
  main:
    short_description: Stops the owner's services and waits for GPU memory
    options:
      residents_gpu_timeout:
        description: Seconds for the GPUs' memory to become free.
        type: int
        default: 60
