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

    - name: Check that nothing is left behind
      sublet_refuse:
        findings: "{{ audit_findings }}"
      vars:
        audit_findings: >-
          {{ __lease_purged.findings | default([]) + __lease_audited.findings
             + __lease_guard.findings + __lease_members.findings }}
      when: audit_findings | length > 0
