---
- name: Read each node's state
  hosts: all
  become: true
  # Modules unpack themselves into a temporary folder, and the disk may be full.
  environment: {TMPDIR: /run}
  tasks:
    - name: Check the inventory before any node is touched
      ansible.builtin.import_role: {name: sublet, tasks_from: host.yml}
      any_errors_fatal: true

    - name: Inspect the node
      ansible.builtin.import_role: {name: sublet, tasks_from: inspect.yml}

    - name: Note how Ansible reaches it
      sublet_ssh:
      when: ssh | default(false)

    - name: See whether it is as the last bringup left it
      sublet_settled:
      when: settled | default(false) and sublet_facts.loan is not none
