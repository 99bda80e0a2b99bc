---
- name: Stop the server and keep the loan
  hosts: all
  become: true
  tasks:
    - name: Stop the server
      ansible.builtin.import_role: {name: model_server, tasks_from: revert.yml}
