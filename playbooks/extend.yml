---
- name: Move the deadline to `seconds` from now, or remove it if that is null
  hosts: all
  become: true
  # Modules unpack themselves into a temporary folder, and the disk may be full.
  environment: {TMPDIR: /run}
  tasks:
    - name: Look at the timer and the loan's other members
      ansible.builtin.import_role: {name: lease, tasks_from: look.yml}

    - name: Restart the lease timer
      ansible.builtin.include_role: {name: lease, tasks_from: rearm.yml}
      when: __lease_guard.needs_arming

    - name: Move the deadline
      sublet_deadline:
        seconds: "{{ seconds }}"

    - name: Check that every node has the new deadline
      sublet_refuse:
        findings: "{{ __lease_members.findings }}"
      when: __lease_members.findings | length > 0
