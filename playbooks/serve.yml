---
- name: Step 11, serve
  hosts: all
  become: true
  any_errors_fatal: true
  roles: [model_server]
