---
- name: Step 4, lease
  hosts: all
  become: true
  any_errors_fatal: true
  roles: [lease]
