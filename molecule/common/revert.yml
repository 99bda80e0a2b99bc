---
- name: Revert the role
  hosts: all
  become: true
  tasks:
    - name: Revert the role
      ansible.builtin.include_role:
        name: "{{ lookup('env', 'MOLECULE_SCENARIO_NAME') }}"
        tasks_from: revert.yml
