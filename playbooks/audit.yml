---
- name: Compare each node with its starting state
  hosts: all
  become: true
  # Modules unpack themselves into a temporary folder, and the disk may be full.
  environment: {TMPDIR: /run}
  tasks:
    - name: Read the inventory
      ansible.builtin.import_role: {name: sublet, tasks_from: host.yml}

    - name: Audit
      ansible.builtin.import_role: {name: lease, tasks_from: audit.yml}

    - name: Look at the timer and the loan's other members
      ansible.builtin.import_role: {name: lease, tasks_from: look.yml}

    - name: Report the residues, and what would keep a node lent
      sublet_refuse:
        findings: "{{ problems }}"
      vars:
        problems: >-
          {{ __lease_purged.problems | default([]) + __lease_audited.problems
             + __lease_guard.problems + __lease_members.problems }}
      when: problems | length > 0
