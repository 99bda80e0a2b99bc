---
- name: Step 8, patch
  hosts: all
  become: true
  any_errors_fatal: true
  roles: [vllm_patch]
