---
# Needs only ansible-core and the inventory. A node that cannot be reached does not hold up the others.
- name: Give the nodes back
  hosts: all
  become: true
  tasks:
    - name: Stop ours and restore the residents
      ansible.builtin.import_role: {name: lease, tasks_from: restore.yml}

    - name: Collect the logs, undo the rest and release the node
      ansible.builtin.import_role: {name: lease, tasks_from: release.yml}

    - name: Keep the weights
      ansible.builtin.import_role: {name: checkpoint, tasks_from: revert.yml}

    - name: Report
      ansible.builtin.import_role: {name: lease, tasks_from: verdict.yml}
