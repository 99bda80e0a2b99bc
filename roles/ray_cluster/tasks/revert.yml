---
- name: revert | Stop our Ray, and restore an owner's that made room for it
  sublet_undo:
    step: ray
