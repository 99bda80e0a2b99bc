---
- name: revert | Restore the size of /dev/shm
  sublet_undo:
    step: shm
