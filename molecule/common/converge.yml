---
- name: Apply the role
  hosts: all
  become: true
  any_errors_fatal: true
  tasks:
    - name: Apply the role
      ansible.builtin.include_role:
        name: "{{ lookup('env', 'MOLECULE_SCENARIO_NAME') }}"
