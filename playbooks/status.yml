---
- name: Report on the loan, the server and the residents
  hosts: all
  become: true
  # Modules unpack themselves into a temporary folder, and the disk may be full.
  environment: {TMPDIR: /run}
  tasks:
    - name: Inspect the node
      ansible.builtin.import_role: {name: sublet, tasks_from: inspect.yml}

    - name: Check the residents
      ansible.builtin.import_role: {name: residents, tasks_from: report.yml}

    - name: Ask the server the known question
      sublet_server:
        action: state
      register: server
      when: sublet_host.is_head

    - name: Show the server's state
      ansible.builtin.debug:
        var: server
      when: sublet_host.is_head

    - name: Look at the timer and the loan's other members
      ansible.builtin.import_role: {name: lease, tasks_from: look.yml}

    - name: Check that every node can give itself back
      sublet_refuse:
        findings: "{{ __lease_guard.findings + __lease_members.findings }}"
      when: (__lease_guard.findings + __lease_members.findings) | length > 0
