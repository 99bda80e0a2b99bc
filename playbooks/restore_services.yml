---
# Needs only ansible-core and the inventory. A node that cannot be reached does not hold up the others.
- name: Bring the residents back
  hosts: all
  become: true
  # Modules unpack themselves into a temporary folder, and the disk may be full.
  environment: {TMPDIR: /run}
  tasks:
    - name: Stop ours and restore the residents
      ansible.builtin.import_role: {name: lease, tasks_from: restore.yml}

    - name: Inspect the node
      ansible.builtin.import_role: {name: sublet, tasks_from: inspect.yml}

    - name: Report
      ansible.builtin.import_role: {name: lease, tasks_from: verdict.yml}
