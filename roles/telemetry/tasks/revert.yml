---
- name: revert | Stop the sampler; its samples stay with the loan's logs
  sublet_undo:
    step: telemetry
