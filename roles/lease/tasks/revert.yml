---
# Letting go of the node undoes every step's changes first.
- name: revert | Undo the rest and release the node
  sublet_undo:
