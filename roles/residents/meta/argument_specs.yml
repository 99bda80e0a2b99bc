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
        description: The most seconds spent reading the runtime and the weights before the residents stop. 0 reads nothing.
        type: int
        default: 600
