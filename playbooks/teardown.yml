---
# Needs only ansible-core and the inventory. A node that cannot be reached does not hold up the others.
- name: Give the nodes back
  hosts: all
  become: true
  # Modules unpack themselves into a temporary folder, and the disk may be full.
  environment: {TMPDIR: /run}
  tasks:
    - name: Stop ours and restore the residents
      ansible.builtin.import_role: {name: lease, tasks_from: restore.yml}
      vars:
        __lease_ending: true

    - name: Collect the logs, undo the rest and release the node
      ansible.builtin.import_role: {name: lease, tasks_from: release.yml}

    - name: Say where the weights are
      ansible.builtin.import_role: {name: checkpoint, tasks_from: revert.yml}

    - name: Audit
      ansible.builtin.import_role: {name: lease, tasks_from: audit.yml}

    - name: Keep the audit in the run directory
      sublet_keep_audit:
        audit: "{{ __lease_audited }}"

    - name: Report
      ansible.builtin.import_role: {name: lease, tasks_from: verdict.yml}

- name: Archive or keep the weights
  ansible.builtin.import_playbook: weights.yml
