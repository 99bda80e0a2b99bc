---
- name: revert | Restore patched files and remove the hook
  sublet_undo:
    step: patch
