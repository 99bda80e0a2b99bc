---
- name: Stop the server and keep the loan
  hosts: all
  become: true
  # Modules unpack themselves into a temporary folder, and the disk may be full.
  environment: {TMPDIR: /run}
  tasks:
    - name: Stop the server
      ansible.builtin.import_role: {name: model_server, tasks_from: revert.yml}

    - name: See that the loan will end
      ansible.builtin.import_role: {name: lease, tasks_from: keep.yml}
