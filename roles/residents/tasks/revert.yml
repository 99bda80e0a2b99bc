---
- name: revert | Start and check the residents that were running
  sublet_undo:
    step: quiet
