---
- name: Step 10, smoke
  hosts: all
  become: true
  any_errors_fatal: true
  roles:
    - role: model_server
      model_server_run: smoke
