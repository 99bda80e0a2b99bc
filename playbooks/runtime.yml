---
- name: Step 2, runtime
  hosts: all
  become: true
  any_errors_fatal: true
  roles: [python_runtime]
