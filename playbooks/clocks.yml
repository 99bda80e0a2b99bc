---
- name: Read each node's state and clock
  hosts: all
  become: true
  tasks:
    - name: Inspect the node
      ansible.builtin.import_role: {name: sublet, tasks_from: inspect.yml}

    - name: Compare its clock with the controller's
      sublet_clock:
