---
argument_specs:
  main:
    short_description: Stops the owner's services and waits for GPU memory
    options:
      residents_gpu_timeout:
        description: Seconds for the GPUs' memory to become free.
        type: int
        default: 60
      residents_read_ahead:
        description: The most seconds spent reading the runtime and the weights ahead. With 0, nothing of the start comes before the residents stop.
        type: int
        default: 600
