---
- name: Step 7, fabric
  hosts: all
  become: true
  any_errors_fatal: true
  roles: [fabric]
