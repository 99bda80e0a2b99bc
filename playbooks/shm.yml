---
- name: Step 5, shm
  hosts: all
  become: true
  any_errors_fatal: true
  roles: [shared_memory]
