---
argument_specs:
  main:
    short_description: Prove the path between the nodes, a collective and the placement, and rehearse on the GPUs
    options:
      fabric_timeout:
        description: Seconds for workers to start, and for the collective or a transfer.
        type: int
        default: 60
      fabric_rehearsal_timeout:
        description: Seconds for each part of the rehearsal.
        type: int
        default: 180
      fabric_rehearsal_room:
        description: The MiB that every GPU must have free for the rehearsal to run beside the residents.
        type: int
        default: 4096
      fabric_rehearsal_device:
        description: With cpu, the tensors go over Gloo.
        type: str
        choices: [cuda, cpu]
        default: cuda
