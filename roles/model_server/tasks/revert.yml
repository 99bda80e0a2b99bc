---
- name: revert | Stop the server, and confirm its endpoint dead and the GPUs free
  sublet_undo:
    step: serve
