---
- name: revert | Remove the engine's fabric settings
  sublet_undo:
    step: fabric
