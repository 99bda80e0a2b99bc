---
argument_specs:
  main:
    short_description: Test the path between the nodes, a collective and the placement, and rehearse on the GPUs
    options:
      fabric_timeout:
        description: Seconds for workers to start, and for the collective or a transfer.
        type: int
        default: 60
      fabric_proof_age:
        description: Seconds for which a bringup skips fabric tests that have passed, if nothing has changed. 0 always runs them.
        type: int
        default: 86400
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
