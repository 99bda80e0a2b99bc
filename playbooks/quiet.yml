---
- name: Step 9, quiet
  hosts: all
  become: true
  any_errors_fatal: true
  roles: [residents]
