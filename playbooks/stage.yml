---
- name: Step 3, stage
  hosts: all
  become: true
  any_errors_fatal: true
  roles: [checkpoint]
