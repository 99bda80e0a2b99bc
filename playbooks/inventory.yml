---
- name: Read the inventory, without touching a node
  hosts: all
  tasks:
    - name: Read the host's variables
      ansible.builtin.import_role: {name: sublet, tasks_from: host.yml}
